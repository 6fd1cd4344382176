"""The exact distributions behind the synthetic tables."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from .._parameters import check_count
from .._table import as_table, check_same_names, listing
from .._training import numpy_generator
from .._typing import Array, Seed, TableLike
from .._uncertainty import Uncertainty, pure_noise

# The columns are an AR(1) sequence: this is the correlation between neighbours.
_CORRELATION = 0.6
_INNOVATION_STD = (1 - _CORRELATION**2) ** 0.5
# An aleatoric cause acts through a sigmoid centred here; a fifth of rows exceed it.
_ONSET, _STEEPNESS = 0.85, 4.0
# Of the rows whose epistemic cause is above the threshold, only this share is returned.
_WITHHELD_ABOVE, _SHARE_KEPT = 1.0, 0.02
_MIN_NOISE, _MAX_NOISE = 0.1, 1.0
_LOGIT_SCALE = 6.0
_MIXED_NAMES = ["colour", "flag", "count"]
_COLOURS = ("blue", "green", "red")
_BINOMIAL_TRIALS = 10


@dataclass(frozen=True)
class PlantedTruth(ABC):
    """The distribution of the inputs, and the signal and noise behind both targets."""

    n_features: int
    n_causes: int
    mixed: bool

    def __post_init__(self) -> None:
        n_causes = check_count("n_causes", self.n_causes)
        if check_count("n_features", self.n_features) <= n_causes:
            raise ValueError(
                f"n_features={self.n_features} is too few for n_causes={n_causes} and "
                "the epistemic cause."
            )

    @property
    def aleatoric_causes(self) -> list[str]:
        """The columns whose high values make the target noisy."""
        stride = (self.n_features - 1) // self.n_causes
        return self._real_names[::stride][: self.n_causes]

    @property
    def epistemic_cause(self) -> str:
        """The column whose high values are withheld from the training rows."""
        return self._real_names[-1]

    def sample(
        self, n_samples: int, random_state: Seed = None
    ) -> tuple[pd.DataFrame, Array]:
        """Draw rows and targets from the whole population."""
        n_samples, rng = (
            check_count("n_samples", n_samples),
            numpy_generator(random_state),
        )
        x = rng.standard_normal((n_samples, self.n_features))
        for j in range(1, self.n_features):
            x[:, j] = _CORRELATION * x[:, j - 1] + _INNOVATION_STD * x[:, j]
        X = pd.DataFrame(x, columns=self._real_names)
        if self.mixed:
            colour, flag, success = self._mixed_probabilities(X)
            X["colour"] = pd.Categorical.from_codes(
                rng.multinomial(1, colour).argmax(axis=1), _COLOURS
            )
            X["flag"] = rng.random(n_samples) < flag
            X["count"] = rng.binomial(_BINOMIAL_TRIALS, success)
        return X, self._sample_target(X, rng)

    def score_samples(self, X: TableLike) -> Array:
        """Return log p(x) of each row."""
        X = self._read(X)
        x = X[self._real_names].to_numpy()
        conditionals = stats.norm.logpdf(
            x[:, 1:], _CORRELATION * x[:, :-1], _INNOVATION_STD
        )
        total = stats.norm.logpdf(x[:, 0]) + conditionals.sum(axis=1)
        if self.mixed:
            colour, flag, success = self._mixed_probabilities(X)
            # Rounded and clipped, so that any explainer's counterfactual has a density.
            count = X["count"].round().clip(0, _BINOMIAL_TRIALS)
            total += np.log(colour[np.arange(len(X)), X["colour"].cat.codes])
            total += stats.bernoulli.logpmf(X["flag"].astype(int), flag)
            total += stats.binom.logpmf(count, _BINOMIAL_TRIALS, success)
        return total

    @abstractmethod
    def _sample_target(self, X: pd.DataFrame, rng: np.random.Generator) -> Array: ...

    def _sample_with_gap(
        self, n_samples: int, random_state: Seed
    ) -> tuple[pd.DataFrame, Array]:
        """Draw training rows, withholding most of those with a high epistemic cause."""
        n_samples, rng = (
            check_count("n_samples", n_samples),
            numpy_generator(random_state),
        )
        # About five in six are kept, so this is plenty.
        X, y = self.sample(2 * n_samples + 100, rng)
        is_kept = (X[self.epistemic_cause] < _WITHHELD_ABOVE) | (
            rng.random(len(X)) < _SHARE_KEPT
        )
        kept = np.flatnonzero(is_kept)[:n_samples]
        return X.iloc[kept].reset_index(drop=True), y[kept]

    @property
    def _real_names(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_features)]

    def _mixed_probabilities(self, X: pd.DataFrame) -> tuple[Array, Array, Array]:
        """Return the probabilities of each colour, the flag and a count's trial."""
        a, b, c = (X[f"x{k * self.n_features // 4}"].to_numpy() for k in (1, 2, 3))
        colour = special.softmax(np.outer(a, [-1, 0, 1]), axis=1)
        return colour, special.expit(b), special.expit(c)

    def _signal(self, X: pd.DataFrame) -> Array:
        """Return the noiseless target: the mean, or the logit before scaling."""
        first, second = (X[f"x{k * self.n_features // 3}"] for k in (1, 2))
        beyond = (X[self.epistemic_cause] - _WITHHELD_ABOVE).clip(lower=0)
        signal = 0.8 * first + 0.6 * np.sin(1.5 * second) + 1.5 * np.tanh(2 * beyond)
        if self.mixed:
            signal += 0.3 * (X["colour"].cat.codes - 1) + 0.1 * (
                X["count"] - _BINOMIAL_TRIALS / 2
            )
            signal += np.where(X["flag"], 0.2, -0.2)
        return signal.to_numpy()

    def _noise_level(self, X: pd.DataFrame) -> Array:
        """Return the noise level, from 0 to 1, which high aleatoric causes raise."""
        causes = X[self.aleatoric_causes].to_numpy()
        return 1 - special.expit(_STEEPNESS * (_ONSET - causes)).prod(axis=1)

    def _read(self, X: TableLike) -> pd.DataFrame:
        """Check a table's columns and cells, and return it in the generated dtypes."""
        table, names = as_table(X), self._real_names + _MIXED_NAMES * self.mixed
        if table.names is not None:
            check_same_names(names, table.names)
        elif table.n_columns != len(names):
            raise ValueError(
                f"X has {table.n_columns} features, but the truth has {len(names)}."
            )
        if (has_missing := table.missing().any(axis=0)).any():
            raise ValueError(
                "The exact truth needs complete rows, but X has missing cells in "
                f"{listing(np.array(names)[has_missing])}."
            )
        frame = pd.DataFrame({name: table.cells(j) for j, name in enumerate(names)})
        if self.mixed and (unknown := set(frame["colour"]) - set(_COLOURS)):
            raise ValueError(
                f"Column 'colour' holds {listing(unknown)}, but the truth knows only "
                f"{listing(_COLOURS)}."
            )
        dtypes = {"colour": pd.CategoricalDtype(_COLOURS), "flag": bool}
        return frame.astype({name: dtypes.get(name, float) for name in names})


class RegressionTruth(PlantedTruth):
    """The exact truth of `make_uncertain_regression`."""

    def predict(self, X: TableLike) -> Array:
        """Return the target's mean."""
        return self._signal(self._read(X))

    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Return the target's standard deviation, which is all aleatoric."""
        noise_level = self._noise_level(self._read(X))
        return pure_noise(_MIN_NOISE + (_MAX_NOISE - _MIN_NOISE) * noise_level)

    def _sample_target(self, X: pd.DataFrame, rng: np.random.Generator) -> Array:
        return rng.normal(self.predict(X), self.predict_uncertainty(X).total)


class ClassificationTruth(PlantedTruth):
    """The exact truth of `make_uncertain_classification`."""

    @property
    def classes_(self) -> Array:
        """The labels."""
        return np.arange(2)

    def predict_proba(self, X: TableLike) -> Array:
        """Return the probabilities of the classes."""
        X = self._read(X)
        clean, noise_level = (
            special.expit(_LOGIT_SCALE * self._signal(X)),
            self._noise_level(X),
        )
        positive = (1 - noise_level) * clean + noise_level / 2
        return np.column_stack([1 - positive, positive])

    def predict(self, X: TableLike) -> Array:
        """Return the more probable class."""
        return self.predict_proba(X).argmax(axis=1)

    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Return the label's entropy in nats, which is all aleatoric."""
        return pure_noise(stats.entropy(self.predict_proba(X), axis=1))

    def _sample_target(self, X: pd.DataFrame, rng: np.random.Generator) -> Array:
        return rng.binomial(1, self.predict_proba(X)[:, 1])
