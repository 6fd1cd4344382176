"""An autoencoder as a scikit-learn transformer."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from .._base import fitted_schema
from .._parameters import check_count, check_flag, check_option, check_real
from .._table import (
    Edit,
    Schema,
    Table,
    Ties,
    as_table,
    commonest,
    date_columns,
    find_grid,
    find_ties,
    quietly,
    wrap,
)
from .._training import gradients_enabled, numpy_generator, threads_for
from .._typing import Array, ColumnSpec, ImageShape, Seed, TableLike
from ._autoencoder import Autoencoder
from ._base import GenerativeEstimator

# To calibrate the point masses, this many rows are drawn whole, and as many are imputed
# with this share of their cells hidden.
_N_CALIBRATION_ROWS, _HIDDEN_SHARE = 2000, 0.3

_MIN_SHARE, _MIN_ROWS = 0.1, 20


class Imputer(OneToOneFeatureMixin, TransformerMixin, GenerativeEstimator):
    """Base of the imputers. A subclass names its network."""

    def __init__(
        self,
        *,
        latent_dim: int | str = "auto",
        decoder_variance: float | str = "learned",
        two_level: bool = False,
        n_steps: int | str = "auto",
        width: int | str = "auto",
        depth: int = 2,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        image_shape: ImageShape = None,
        drop_outliers: bool = True,
        keep_impossible: bool = False,
        device: str | torch.device = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.latent_dim = latent_dim
        self.decoder_variance = decoder_variance
        self.two_level = two_level
        self.n_steps = n_steps
        self.width = width
        self.depth = depth
        self.categorical_features = categorical_features
        self.integer_features = integer_features
        self.image_shape = image_shape
        self.drop_outliers = drop_outliers
        self.keep_impossible = keep_impossible
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: TableLike, y: Any = None) -> Self:
        """Learn the distribution of the rows.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The training rows, unscaled. Categories and missing cells are welcome, and
            columns of dates are ignored.
        y : array-like, default=None
            Ignored.

        Returns
        -------
        self : object
            The fitted imputer.
        """
        with self._fitting():
            self._fixed_variance()
            check_flag("keep_impossible", self.keep_impossible)
            check_flag("two_level", self.two_level)
            table = as_table(X)
            dates = date_columns(table, self.categorical_features)
            # With nothing else to learn, dates are refused.
            self._dates = dates if len(dates) < table.n_columns else []
            usable = table.emptied(dates) if self._dates else table
            schema, _ = self._learn_table(usable)
            with quietly():
                values = schema.read(usable)
            only_whole = not isinstance(self.integer_features, str)
            grid = find_grid(schema, values, only_whole=only_whole)
            with threads_for():
                ties = find_ties(schema, values)
            dtypes = [table.describe_dtype(j) for j in range(table.n_columns)]
            self._fit_values(Ties(replace(schema, dtypes=dtypes), grid, ties), values)
        return self

    def _fixed_variance(self) -> float | None:
        if not isinstance(variance := self.decoder_variance, str):
            return check_real("decoder_variance", variance)
        check_option("decoder_variance", variance, ["learned", "unit"])
        return 1.0 if variance == "unit" else None

    def _fit_values(self, ties: Ties, values: Array) -> None:
        self._keep_schema(ties.schema)
        self._ties_state = ties.to_state()
        self._fit_network(
            ties.schema.encode(values),
            variance=self._fixed_variance(),
            two_level=self.two_level,
        )
        self._spikes = self._calibrate_point_masses(values)

    def transform(self, X: TableLike) -> TableLike:
        """Fill missing cells with expected numbers and most probable categories.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            A copy with every gap filled, and every slip or code that `fit` warned of.
            All other cells are untouched, unseen categories and columns of dates too.
            New numbers are rounded as their columns are, keep the ties (rules such as
            sums) among the columns, and lie within the training range unless the known
            cells of a sum or product force them out. A column that was empty in
            training gets zeros, or the first category of its dtype.
        """
        return self._fill(X, [self._expected_values], self.keep_impossible)[0]

    def sample_imputations(
        self, X: TableLike, n_imputations: int = 5, random_state: Seed = None
    ) -> list[TableLike]:
        """Fill the missing cells several times, with draws from their distribution.

        Their spread shows how little the known cells say about the missing ones. It
        leaves out the uncertainty about the network's own weights.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        n_imputations : int, default=5
            The number of tables to make.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the draws. None gives new ones in every call.

        Returns
        -------
        list of array or DataFrame
            Completed copies of ``X``, each as from `transform`.
        """
        rng = numpy_generator(random_state)

        def draw(rows: Array) -> Array:
            drawn = self._decode_unrounded(self._draw_missing(rows, rng))
            return _snap_to_point_masses(self._spikes["gaps"], drawn)

        fillers = [draw] * check_count("n_imputations", n_imputations)
        return self._fill(X, fillers, self.keep_impossible)

    def sample(self, n_samples: int, random_state: Seed = None) -> TableLike:
        """Draw new rows.

        Parameters
        ----------
        n_samples : int
            The number of rows.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the draws. None gives new ones in every call.

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            Complete rows that keep the columns' rounding and ties, in the container and
            dtypes of the training table. Columns of dates are empty.
        """
        rng = numpy_generator(random_state)
        drawn = self._decode_unrounded(self._draw_rows(n_samples, rng))
        drawn = _snap_to_point_masses(self._spikes["rows"], drawn)
        blank = np.full(drawn.shape, np.nan)
        return self._build(self._ties.complete(blank, drawn, keeps_gaps=False))

    def score_samples(self, X: TableLike) -> Array:
        """Estimate log p(x), by importance sampling with 128 fixed draws.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-density of each row's known cells, in the columns' own units.
            Constant columns do not count.
        """
        return self._log_density(self._read_table(X)[2])

    def encode(self, X: TableLike) -> Array:
        """Map rows to their mean latent codes.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows, which may have missing cells.

        Returns
        -------
        ndarray of shape (n_samples, latent_dim)
            The codes.
        """
        schema, _, values = self._read_table(X)
        return self._apply(Autoencoder.encode, schema.encode(values))

    def decode(self, Z: Any) -> TableLike:
        """Map latent codes to the rows that they stand for.

        Parameters
        ----------
        Z : array-like of shape (n_samples, latent_dim)
            The codes.

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            Complete rows within the training range, in the container and dtypes
            of the training table. Columns of dates are empty.
        """
        schema, latent = self._schema, check_array(Z, dtype=np.float64, input_name="Z")
        if latent.shape[1] != self.latent_dim_:
            raise ValueError(
                f"Z has {latent.shape[1]} columns, but the latent space has "
                f"{self.latent_dim_} dimensions."
            )
        return self._build(schema.decode(self._apply(Autoencoder.decode, latent)))

    @property
    def _ties(self) -> Ties:
        return self._kept(
            "ties", lambda: Ties.from_state(self._schema, self._ties_state)
        )

    def _build(self, values: Array) -> TableLike:
        """Make a new table. Nothing is known of its dates."""
        values[:, self._dates] = np.nan
        return self._schema.build(values)

    def _expected_values(self, encoded: Array) -> Array:
        """Return the conditional expectation of encoded rows, in the user's units."""
        network = self._network_class
        expected = self._apply(network.fill_in, encoded, network.n_expectation_draws)
        return self._decode_unrounded(expected)

    def _decode_unrounded(self, encoded: Array) -> Array:
        return self._schema.decode(encoded, rounds=False)

    def _calibrate_point_masses(self, values: Array) -> dict[str, Array]:
        """Return what ``_spikes`` saves: each column's point mass and snapping radius.

        ``"rows"`` is for draws of whole rows, and ``"gaps"`` for those of missing
        cells.
        """
        schema, rng = self._schema, np.random.default_rng(0)
        if np.isnan(point_masses := _find_point_masses(schema, values)).all():
            return {"rows": point_masses, "gaps": point_masses}
        rows = self._decode_unrounded(self._draw_rows(_N_CALIBRATION_ROWS, rng))
        subset = values[np.resize(rng.permutation(len(values)), _N_CALIBRATION_ROWS)]
        is_hidden = (rng.random(subset.shape) < _HIDDEN_SHARE) & ~np.isnan(subset)
        encoded = schema.encode(np.where(is_hidden, np.nan, subset))
        gaps = np.where(
            is_hidden, self._decode_unrounded(self._draw_missing(encoded, rng)), np.nan
        )
        return {
            "rows": _snapping_radii(point_masses, rows),
            "gaps": _snapping_radii(point_masses, gaps),
        }

    def _fill(
        self,
        X: TableLike,
        fillers: Iterable[Callable[[Array], Array]],
        keeps_gaps: bool,
    ) -> list[TableLike]:
        """Return one completed copy of the table for each function in ``fillers``.

        A filler maps encoded rows to complete rows in the user's units.
        """
        schema, table, values = self._read_table(X)
        gaps = table.missing()
        is_wild = np.isnan(values) & ~schema.categorical & ~gaps
        gaps |= is_wild
        gaps[:, self._dates] = False
        incomplete = gaps.any(axis=1)
        known, given, copies = values.copy(), values[incomplete], []
        for filler in fillers:
            if len(given):
                filled = np.where(
                    gaps[incomplete], filler(schema.encode(given)), np.nan
                )
                values[incomplete] = self._ties.complete(
                    given, filled, keeps_gaps=keeps_gaps
                )
            where = (gaps & ~np.isnan(values)) | is_wild
            written = wrap(schema.write(table, values, where))
            written = schema.with_training_dtypes(written, known)
            copies.append(_without_empty_columns(written, schema, gaps))
        return copies


def _without_empty_columns(table: Table, schema: Schema, gaps: Array) -> TableLike:
    """Fill the categorical columns that had no level in training with a constant."""
    edits = {}
    for j, column in enumerate(schema.columns):
        if not column.width and (rows := np.flatnonzero(gaps[:, j])).size:
            dtype = table.describe_dtype(j)
            zero = 0 if re.search("int|float", dtype["name"], re.IGNORECASE) else "0"
            constant = (dtype.get("levels") or [zero])[0]
            edits[j] = Edit(rows, np.full(len(rows), constant, dtype=object))
    return table.edit(edits) if edits else table.native


def fit_to_values(imputer: Imputer, ties: Ties, values: Array) -> None:
    """Fit an imputer to rows whose schema and ties are known, as an explainer's are."""
    with gradients_enabled():
        imputer._dates = []
        imputer._fit_values(ties, values)


def joint_draws(imputer: Imputer, values: Array, n_draws: int) -> Array:
    """Impute each row many times, as (rows, draws, columns).

    All rows share the same random numbers.
    """
    schema, n_rows = fitted_schema(imputer), len(values)
    n_numbers = imputer.latent_dim_ + len(schema.owners)
    # A Latin hypercube, which removes much of the sampling noise.
    grid = np.tile((np.arange(n_draws) + 0.5) / n_draws, (n_numbers, 1))
    uniforms = np.random.default_rng(0).permuted(grid, axis=1).T

    def draw(network: Autoencoder, rows: torch.Tensor) -> torch.Tensor:
        return network.impute_with(rows, rows.new_tensor(uniforms)).transpose(0, 1)

    encoded = imputer._apply(draw, schema.encode(values), n_draws)
    drawn = imputer._decode_unrounded(encoded.reshape(n_rows * n_draws, -1))
    drawn = _snap_to_point_masses(imputer._spikes["gaps"], drawn)
    completed = imputer._ties.complete(
        values.repeat(n_draws, axis=0), drawn, keeps_gaps=True
    )
    return completed.reshape(n_rows, n_draws, -1)


def fitted_autoencoder(imputer: Imputer, device: torch.device) -> Autoencoder:
    """Return an imputer's network on a device, for the counterfactual search."""
    return imputer._network(device)


def _find_point_masses(schema: Schema, values: Array) -> Array:
    """Return each column's point mass and its share, (2, columns), or else NaN."""
    point_masses = np.full((2, values.shape[1]), np.nan)
    for j in schema.owners[schema.measurements]:
        known = values[~np.isnan(values[:, j]), j]
        value, share = commonest(known)
        if share >= max(_MIN_SHARE, _MIN_ROWS / len(known)):
            point_masses[:, j] = value, share
    return point_masses


def _snapping_radii(point_masses: Array, draws: Array) -> Array:
    """Return each point mass, and the radius that holds its share of the draws.

    ``draws`` are unrounded, with NaN in the cells that were not drawn.

    A Gaussian decoder blurs a point mass (a spike). So draws within some radius of it
    are snapped onto it, and the radius is set to give it the share that it had in
    training.
    """
    radii = point_masses.copy()
    for j in np.flatnonzero(~np.isnan(point_masses[0])):
        (value, share), known = point_masses[:, j], draws[~np.isnan(draws[:, j]), j]
        radii[1, j] = np.quantile(np.abs(known - value), share) if len(known) else 0
    return radii


def _snap_to_point_masses(radii: Array, draws: Array) -> Array:
    """Replace the draws that lie within a point mass's radius by its value."""
    values, distances = radii
    return np.where(np.abs(draws - values) <= distances, values, draws)
