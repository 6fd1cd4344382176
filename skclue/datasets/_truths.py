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

# Between neighbouring columns.
_CORRELATION = 0.6
_INNOVATION = (1 - _CORRELATION**2) ** 0.5
# A cause takes effect around this value, which a fifth of the rows exceed.
_ONSET, _STEEPNESS = 0.85, 4.0
# Of the rows whose epistemic cause is past the edge, only this share is returned.
_EDGE, _SHARE_KEPT = 1.0, 0.02
_LEAST_NOISE, _MOST_NOISE = 0.1, 1.0
_SHARPNESS = 6.0
_MIXED_NAMES = ["colour", "flag", "count"]
_COLOURS = ("blue", "green", "red")
_TRIALS = 10


@dataclass(frozen=True)
class PlantedTruth(ABC):
    """The inputs' distribution, and what both kinds of target are made from."""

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
        gap = (self.n_features - 1) // self.n_causes
        return self._real_names[::gap][: self.n_causes]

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
            x[:, j] = _CORRELATION * x[:, j - 1] + _INNOVATION * x[:, j]
        X = pd.DataFrame(x, columns=self._real_names)
        if self.mixed:
            colour, flag, success = self._chances(X)
            X["colour"] = pd.Categorical.from_codes(
                rng.multinomial(1, colour).argmax(axis=1), _COLOURS
            )
            X["flag"] = rng.random(n_samples) < flag
            X["count"] = rng.binomial(_TRIALS, success)
        return X, self._sample_target(X, rng)

    def score_samples(self, X: TableLike) -> Array:
        """Return log p(x) of each row."""
        X = self._read(X)
        x = X[self._real_names].to_numpy()
        steps = stats.norm.logpdf(x[:, 1:], _CORRELATION * x[:, :-1], _INNOVATION)
        total = stats.norm.logpdf(x[:, 0]) + steps.sum(axis=1)
        if self.mixed:
            colour, flag, success = self._chances(X)
            # Rounded and clipped, so that any explainer's counterfactual has a density.
            count = X["count"].round().clip(0, _TRIALS)
            total += np.log(colour[np.arange(len(X)), X["colour"].cat.codes])
            total += stats.bernoulli.logpmf(X["flag"].astype(int), flag)
            total += stats.binom.logpmf(count, _TRIALS, success)
        return total

    @abstractmethod
    def _sample_target(self, X: pd.DataFrame, rng: np.random.Generator) -> Array: ...

    def _sample_with_gap(
        self, n_samples: int, random_state: Seed
    ) -> tuple[pd.DataFrame, Array]:
        n_samples, rng = (
            check_count("n_samples", n_samples),
            numpy_generator(random_state),
        )
        # About five in six are kept, so this is plenty.
        X, y = self.sample(2 * n_samples + 100, rng)
        is_kept = (X[self.epistemic_cause] < _EDGE) | (rng.random(len(X)) < _SHARE_KEPT)
        kept = np.flatnonzero(is_kept)[:n_samples]
        return X.iloc[kept].reset_index(drop=True), y[kept]

    @property
    def _real_names(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_features)]

    def _chances(self, X: pd.DataFrame) -> tuple[Array, Array, Array]:
        """Return those of each colour, of the flag, and of success in a trial."""
        a, b, c = (X[f"x{k * self.n_features // 4}"].to_numpy() for k in (1, 2, 3))
        colour = special.softmax(np.outer(a, [-1, 0, 1]), axis=1)
        return colour, special.expit(b), special.expit(c)

    def _signal(self, X: pd.DataFrame) -> Array:
        first, second = (X[f"x{k * self.n_features // 3}"] for k in (1, 2))
        beyond = (X[self.epistemic_cause] - _EDGE).clip(lower=0)
        signal = 0.8 * first + 0.6 * np.sin(1.5 * second) + 1.5 * np.tanh(2 * beyond)
        if self.mixed:
            signal += 0.3 * (X["colour"].cat.codes - 1) + 0.1 * (
                X["count"] - _TRIALS / 2
            )
            signal += np.where(X["flag"], 0.2, -0.2)
        return signal.to_numpy()

    def _trouble(self, X: pd.DataFrame) -> Array:
        """Return how far, from 0 to 1, any aleatoric cause has taken effect."""
        causes = X[self.aleatoric_causes].to_numpy()
        return 1 - special.expit(_STEEPNESS * (_ONSET - causes)).prod(axis=1)

    def _read(self, X: TableLike) -> pd.DataFrame:
        """Return any complete table with the right columns in the generated dtypes."""
        table, names = as_table(X), self._real_names + _MIXED_NAMES * self.mixed
        if table.names is not None:
            check_same_names(names, table.names)
        elif table.n_columns != len(names):
            raise ValueError(
                f"X has {table.n_columns} features, but the truth has {len(names)}."
            )
        if (gaps := table.missing().any(axis=0)).any():
            raise ValueError(
                "The exact truth needs complete rows, but X has missing cells in "
                f"{listing(np.array(names)[gaps])}."
            )
        frame = pd.DataFrame({name: table.cells(j) for j, name in enumerate(names)})
        if self.mixed and (strangers := set(frame["colour"]) - set(_COLOURS)):
            raise ValueError(
                f"Column 'colour' holds {listing(strangers)}, but the truth knows only "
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
        trouble = self._trouble(self._read(X))
        return pure_noise(_LEAST_NOISE + (_MOST_NOISE - _LEAST_NOISE) * trouble)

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
        clean, trouble = special.expit(_SHARPNESS * self._signal(X)), self._trouble(X)
        positive = (1 - trouble) * clean + trouble / 2
        return np.column_stack([1 - positive, positive])

    def predict(self, X: TableLike) -> Array:
        """Return the more probable class."""
        return self.predict_proba(X).argmax(axis=1)

    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Return the label's entropy in nats, which is all aleatoric."""
        return pure_noise(stats.entropy(self.predict_proba(X), axis=1))

    def _sample_target(self, X: pd.DataFrame, rng: np.random.Generator) -> Array:
        return rng.binomial(1, self.predict_proba(X)[:, 1])
