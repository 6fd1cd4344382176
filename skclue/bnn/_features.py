"""Turn complete, encoded rows into a network's input features.

A number enters in two ways. One is a smooth asinh transform: linear in the bulk of its
column, and logarithmic in the tails. The other is a few ramps (a piecewise linear
encoding), with which a small network can follow thresholds and spikes. If there are few
numbers, each also enters in a basis of sines, from which a Gaussian process builds a
smooth curve (Solin and Särkkä, 2020). Categories and pixels enter as they are.

A row's *novelty* says how far it lies outside the training range, or inside a *hole*: a
wide interval within that range in which a column had no training values.
"""

import copy
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import linalg
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn.functional import softplus

from .._typing import Array, State

# Where the smooth input turns logarithmic, in median absolute deviations. It is about 3
# standard deviations.
_ASINH_SCALE = 4.5
# The largest standard score allowed; a rare flag or a long tail is scaled down to it.
_MAX_INPUT = 6.0
# How far beyond the training range, on the asinh scale, the smooth input is clipped.
_CLIP_MARGIN = 1.0
# The width over which a ramp is smoothed, as a share of its column's asinh scale.
_BLUR = 0.085
_KNOT_EPS = 1e-9
# A hole's least radius, in standard deviations and in the column's median half-spacing;
# and the distinct values that it needs on each side.
_MIN_HOLE_RADIUS, _HOLE_RATIO, _MIN_VALUES_BESIDE_A_HOLE = 0.15, 15, 8
_HOLE_WEIGHT = 2.0
# The sines that all numbers share, and the fewest that are of use to one.
_N_SINES, _MAX_SINES, _MIN_SINES = 48, 24, 12
# The sines vanish this share of the range beyond either end.
_SINE_MARGIN = 0.25
# The logarithm of how much lower the fastest sine is than the slowest.
_SINE_DECAY = 4.0

# Inputs cost time, so all columns share this many ramps, plus some per encoded entry.
_BASE_RAMPS, _RAMPS_PER_ENTRY = 88, 0.2
# A column gets up to this many ramps, or twice as many if there are very few columns.
_RAMPS_PER_COLUMN, _FEW_COLUMNS = 8, 3
# The norm of a column's ramp heights: how rough a function the prior expects. It
# shrinks below `_ENOUGH_ROWS`.
_ROUGHNESS, _ENOUGH_ROWS = 1.2, 900
_STEP_HEIGHT = 1.0
_MAX_STEPS, _MAX_ROWS = 40, 50_000
# The squared z-score that a jump needs. It allows for the many positions tried.
_MIN_EVIDENCE = 12.0

_MAX_ROUNDS = 20
_MIN_ROWS = 8


class InputRoles(NamedTuple):
    """What each of a network's inputs is."""

    #: The column that it is made from. A flag for missing cells counts as one.
    columns: Array
    is_ramp: Array
    #: A sine's frequency over the highest one; 0 for any other input.
    frequencies: Array


class Features:
    """Computes a network's input features, and each row's novelty."""

    def __init__(self, state: State, device: torch.device) -> None:
        #: The encoded positions of the numbers, and of the number that each ramp reads.
        self.entries, self.sources, smooth, holes, ramps = (
            torch.tensor(state[name], device=device)
            for name in ("entries", "sources", "smooth", "holes", "ramps")
        )
        self.median, self.asinh_scale, self.low, self.high, self.centre, self.scale = (
            smooth
        )
        self.hole_middles, self.hole_radii = holes
        self.starts, self.lengths, self.means, self.heights = ramps
        #: Which of the numbers have sines. Each has the same frequencies.
        self.with_sines, self.frequencies = (
            torch.tensor(array, device=device)
            for array in (state["with_sines"], _frequencies(state))
        )
        self._blur: Tensor | None = None

    def __call__(self, rows: Tensor) -> Tensor:
        """Map (..., entries) to (..., entries + ramps + sines)."""
        return self._inputs(rows, self._compress(rows.index_select(-1, self.entries)))

    def with_novelty(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return features and novelty: squared distance out of range or into holes."""
        numbers = rows.index_select(-1, self.entries)
        compressed = self._compress(numbers)
        beyond = (compressed - compressed.clamp(self.low, self.high)).abs()
        within = self.hole_radii - (numbers - self.hole_middles).abs()
        novelty = (beyond + _HOLE_WEIGHT * within.relu()).square().sum(-1)
        return self._inputs(rows, compressed), novelty

    def to_float32(self) -> Self:
        """Return a copy in single precision."""
        features = copy.copy(self)
        for name, tensor in vars(self).items():
            if tensor is not None and tensor.is_floating_point():
                setattr(features, name, tensor.float())
        return features

    def blurred(self) -> Self:
        """Return a copy with smoothed ramps, for gradient search.

        Steps then have a gradient, and a search gains nothing from small wiggles.
        """
        features = copy.copy(self)
        owners = torch.searchsorted(self.entries, self.sources)
        features._blur = _BLUR * self.asinh_scale[owners]
        return features

    def _inputs(self, rows: Tensor, compressed: Tensor) -> Tensor:
        smooth = compressed.clamp(self.low - _CLIP_MARGIN, self.high + _CLIP_MARGIN)
        inputs = rows.index_copy(-1, self.entries, (smooth - self.centre) / self.scale)
        ramps = self._rises(self._ramp_cells(rows) - self.starts)
        ramps = (ramps - self.means) * self.heights
        sines = [self._sines(smooth)] if len(self.with_sines) else []
        return torch.cat([inputs, ramps, *sines], dim=-1)

    def _sines(self, smooth: Tensor) -> Tensor:
        low, high = self.low[self.with_sines], self.high[self.with_sines]
        shares = (smooth.index_select(-1, self.with_sines) - low) / (high - low)
        places = ((shares + _SINE_MARGIN) / (1 + 2 * _SINE_MARGIN)).clamp(0, 1)
        sines = (
            places[..., None] * (math.pi * len(self.frequencies) * self.frequencies)
        ).sin()
        return (sines * (-_SINE_DECAY * self.frequencies.square()).exp()).flatten(-2)

    def _ramp_cells(self, rows: Tensor) -> Tensor:
        if not rows.requires_grad:
            return rows.index_select(-1, self.sources)
        # On a GPU, the gradients of a repeated index add up in no fixed order.
        picks = (self.entries[:, None] == self.sources).to(rows)
        return rows[..., self.entries] @ picks

    def _rises(self, beyond: Tensor) -> Tensor:
        """Return how far up each ramp a cell is, given how far beyond its start."""
        if (blur := self._blur) is not None:
            soft = softplus(beyond / blur) - softplus((beyond - self.lengths) / blur)
            return soft * (blur / self.lengths)
        rises = beyond / self.lengths
        if not rises.requires_grad:
            return rises.clamp(0, 1)
        # Many cells lie on a knot, where the slope is the mean of those on both sides.
        both = (rises - _KNOT_EPS).clamp(0, 1) + (rises + _KNOT_EPS).clamp(0, 1)
        return rises.detach().clamp(0, 1) + (both - both.detach()) / 2

    def _compress(self, numbers: Tensor) -> Tensor:
        return ((numbers - self.median) / self.asinh_scale).asinh()


def fit_features(
    rows: Array, entries: Array, signal: Array | None = None, *, sines: bool = False
) -> State:
    """Return the state of the `Features` of training rows, which may have NaN.

    ``entries`` are the positions of the numbers. ``signal`` is optional: the target, as
    (n, k) numbers. A steep ramp is added wherever it jumps along a column.
    Only a prior with gains can do with ``sines``, as it must turn most of them down.
    """
    smooth, inputs = np.empty((6, len(entries))), rows.copy()
    for k, column in enumerate(rows.T[entries]):
        median = np.nanmedian(column)
        deviations = np.abs(column - median)
        # Without the rows at the median, which may be nearly all of them.
        asinh_scale = _ASINH_SCALE * np.median(deviations[deviations > 0])
        values = np.arcsinh((column - median) / asinh_scale)
        low, high, centre = np.nanmin(values), np.nanmax(values), np.nanmean(values)
        scale = max(np.nanstd(values), max(high - centre, centre - low) / _MAX_INPUT)
        smooth[:, k] = median, asinh_scale, low, high, centre, scale
        inputs[:, entries[k]] = (values - centre) / scale
    sources, ramps = _place_ramps(rows, entries, np.nan_to_num(inputs), signal)
    holes = np.array([_hole(column) for column in rows.T[entries]]).reshape(-1, 2).T
    tables = {"smooth": smooth, "holes": holes.copy(), "ramps": ramps}
    n_values = [len(np.unique(c[~np.isnan(c)])) for c in rows.T[entries] if sines]
    with_sines = np.flatnonzero(np.greater_equal(n_values, _MIN_SINES))
    if len(with_sines) * _MIN_SINES > _N_SINES:
        with_sines = with_sines[:0]
    return {"entries": entries, "sources": sources, "with_sines": with_sines, **tables}


def input_roles(state: State, owners: Array, n_flags: int) -> InputRoles:
    """Describe the inputs, given the column that owns each encoded entry."""
    frequencies, sources = _frequencies(state), state["sources"]
    sines = state["entries"][state["with_sines"]].repeat(len(frequencies))
    flags = owners.max() + 1 + np.arange(n_flags)
    columns = [owners, flags, owners[sources], owners[sines]]
    is_ramp = np.repeat([False, False, True, False], [*map(len, columns)])
    frequencies = np.pad(
        np.tile(frequencies, len(state["with_sines"])), (len(is_ramp) - len(sines), 0)
    )
    return InputRoles(np.concatenate(columns), is_ramp, frequencies)


def _frequencies(state: State) -> Array:
    n_sines = min(_N_SINES // max(len(state["with_sines"]), 1), _MAX_SINES)
    return np.arange(1, n_sines + 1) / n_sines


def _hole(column: Array) -> tuple[float, float]:
    """Return the middle and radius of a wide empty interval in a column, or zeros.

    One ramp spans it, so all networks would agree on a straight line there and show no
    epistemic uncertainty.
    """
    values = np.unique(column[~np.isnan(column)])
    # Neither the spacing of a coarse column nor the sparse values of a tail are holes.
    side = max(_MIN_VALUES_BESIDE_A_HOLE, len(values) // 10)
    inner = values[side - 1 : len(values) - side + 1]
    if len(inner) < 2:
        return 0.0, 0.0
    radii = np.diff(inner) / 2
    widest = radii.argmax()
    is_hole = radii[widest] > max(_MIN_HOLE_RADIUS, _HOLE_RATIO * np.median(radii))
    return (inner[widest] + radii[widest], radii[widest]) if is_hole else (0.0, 0.0)


class Ramp(NamedTuple):
    """An input that rises linearly as the entry ``source`` goes from start to end."""

    source: int
    start: float
    end: float
    height: float

    def rise(self, rows: Array) -> Array:
        return ((rows[:, self.source] - self.start) / (self.end - self.start)).clip(
            0, 1
        )


def _place_ramps(
    rows: Array, entries: Array, smooth: Array, signal: Array | None
) -> tuple[Array, Array]:
    """Return each ramp's entry, and the starts, lengths, means and heights.

    ``smooth`` holds the rows' other inputs. Steps are sought in ``signal``, the target.

    A ramp is an input that rises from 0 to 1 over a stretch of one column. Most lie
    between a column's quantiles (Gorishniy, Rubachev and Babenko, 2022). Others are
    *steps*, between two neighbouring values, where the target clearly jumps.
    """
    # With two values, a column is its own ramp.
    columns = [
        j for j in entries if np.count_nonzero(~np.isnan(np.unique(rows[:, j]))) > 2
    ]
    ramps: list[Ramp] = []
    if columns:
        budget = int(_BASE_RAMPS + _RAMPS_PER_ENTRY * rows.shape[1])
        wanted = _RAMPS_PER_COLUMN * (2 if len(columns) <= _FEW_COLUMNS else 1)
        n_each = min(wanted, budget // len(columns))
        if n_each > 1:
            height = _ROUGHNESS * math.sqrt(min(1, len(rows) / _ENOUGH_ROWS) / n_each)
            ramps = [
                Ramp(j, start, end, height)
                for j in columns
                for start, end in pairwise(_knots(rows[:, j], n_each))
            ]
    if columns and signal is not None:
        some = slice(None, None, math.ceil(len(rows) / _MAX_ROWS))
        ramps += _find_steps(rows[some], columns, smooth[some], ramps, signal[some])
    parameters = [
        (r.start, r.end - r.start, np.nanmean(r.rise(rows)), r.height) for r in ramps
    ]
    sources = np.array([ramp.source for ramp in ramps], dtype=np.int64)
    return sources, np.array(parameters).reshape(-1, 4).T.copy()


def _knots(column: Array, n_ramps: int) -> Array:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    # Cap the counts, or a point mass, such as that at zero, would take most knots.
    weights = np.minimum(counts, counts.sum() / n_ramps)
    reached = np.minimum(counts, weights.sum() / n_ramps).cumsum()
    inner = reached.searchsorted(np.arange(1, n_ramps) / n_ramps * reached[-1])
    return values[np.unique([0, *inner, len(values) - 1])]


def _find_steps(
    rows: Array, columns: list[int], smooth: Array, ramps: list[Ramp], signal: Array
) -> list[Ramp]:
    """Return steps at the clearest jumps in the residuals of a linear model."""
    inputs = np.nan_to_num(np.column_stack([smooth, *(r.rise(rows) for r in ramps)]))
    fitted = Ridge(solver="lsqr", max_iter=100).fit(inputs, signal).predict(inputs)
    residuals = signal - fitted.reshape(signal.shape)
    residuals /= residuals.std(axis=0).clip(min=np.finfo(float).tiny)
    # Correct for multiple testing over columns, and for summing over several targets.
    threshold = _MIN_EVIDENCE + 2 * math.log(len(columns)) + 2 * (signal.shape[1] - 1)
    found = []
    for j in columns:
        is_known = ~np.isnan(rows[:, j])
        knots = [ramp.start for ramp in ramps if ramp.source == j]
        for evidence, start, end in find_jumps(
            rows[is_known, j], residuals[is_known], knots, threshold
        ):
            found.append((evidence, Ramp(j, start, end, _STEP_HEIGHT)))
    return [step for _, step in sorted(found, reverse=True)[:_MAX_STEPS]]


def find_jumps(
    column: Array, residuals: Array, knots: list[float], min_gain: float
) -> Iterator[tuple[float, float, float]]:
    """Yield the squared error that each jump removes, and the values on either side.

    A jump is credited only with what a linear spline with these ``knots``, and the
    earlier jumps, cannot fit. ``residuals`` has a row for each cell of the column.
    """
    values, positions, counts = np.unique(
        column, return_inverse=True, return_counts=True
    )
    if len(values) < 3:
        return
    # Least squares on the rows is weighted least squares on the distinct values.
    weights = np.sqrt(counts)[:, None]
    means = np.column_stack([np.bincount(positions, e) / counts for e in residuals.T])
    hinges = [np.maximum(values, knot) for knot in knots]
    basis = linalg.orth(
        weights * np.column_stack([np.ones(len(values)), values, *hinges])
    )
    for _ in range(_MAX_ROUNDS):
        unexplained_means = weights * means - basis @ (basis.T @ (weights * means))
        by_value = counts, weights * unexplained_means, weights * basis
        # The candidates are a step after each value, and a spike on each value alone: a
        # spike takes two jumps, of which the first would gain little.
        steps = _gains(len(column), *(part.cumsum(axis=0)[:-1] for part in by_value))
        spikes = _gains(len(column), *by_value)
        if (gain := max(steps.max(), spikes.max())) < min_gain:
            return
        is_spike = spikes.max() > 2 * steps.max() or steps.max() < min_gain
        places = (
            [spikes.argmax() - 1, spikes.argmax()] if is_spike else [steps.argmax()]
        )
        for k in places:
            new = weights[:, 0] * (np.arange(len(values)) <= k)
            new -= basis @ (basis.T @ new)
            if (length := linalg.norm(new)) > 1e-6:
                basis = np.column_stack([basis, new / length])
                yield gain, values[k], values[k + 1]


def _gains(n_rows: int, sizes: Array, error_sums: Array, basis_sums: Array) -> Array:
    """Return the squared error that an indicator of each group of rows would remove."""
    unexplained = sizes - np.square(basis_sums).sum(axis=1)
    is_usable = (np.minimum(sizes, n_rows - sizes) >= _MIN_ROWS) & (unexplained > 1e-3)
    return np.square(error_sums).sum(axis=1) / np.where(is_usable, unexplained, np.inf)
