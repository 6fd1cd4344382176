"""Ramps, steps, normal scores, and the distance beyond the training rows."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from skclue.bnn._features import Features, find_jumps, fit_features
from skclue.bnn._gaps import NormalScores, fit_normal_scores

CPU = torch.device("cpu")
RNG = np.random.default_rng(0)
WHOLE, NOISE = RNG.integers(0, 50, 2000).astype(float), RNG.normal(size=(2000, 1))


def features_of(rows, signal):
    return Features(fit_features(rows, np.arange(rows.shape[1]), signal), CPU)


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        (0 * WHOLE, []),
        (np.abs(WHOLE - 25), []),
        (WHOLE / 5 + 2 * (WHOLE > 11), [11]),
        (2 * (WHOLE == 30), [29, 30]),
        (2 * (WHOLE == 49), [48]),
    ],
    ids=["noise", "bend", "threshold", "spike", "spike at the end"],
)
def test_jumps_are_found_where_they_are(signal, expected):
    jumps = find_jumps(WHOLE, signal[:, None] + NOISE, [12.5, 25], min_gain=14)
    assert sorted((a, b) for _, a, b in jumps) == [(k, k + 1) for k in expected]


def test_the_evidence_is_the_fall_in_squared_error():
    y = NOISE[:, 0] + (WHOLE > 11)
    (evidence, start, _), *_ = find_jumps(WHOLE, y[:, None], [], min_gain=14)
    design = np.column_stack([np.ones(2000), WHOLE, start < WHOLE])
    before, after = (np.linalg.lstsq(design[:, :k], y)[1][0] for k in (2, 3))
    assert evidence == pytest.approx(before - after)


def test_a_spike_at_zero_leaves_the_knots_to_the_rest():
    column = np.where(WHOLE < 45, 0, np.exp(NOISE[:, 0]))[:, None]
    assert len(features_of(column, NOISE[::-1]).starts.unique()) >= 14


def test_wide_tables_get_no_more_than_a_share_of_ramps():
    rows = np.random.default_rng(0).normal(size=(200, 150))
    assert features_of(rows, rows[:, :1])(torch.tensor(rows)).shape[1] < 2 * 150


def test_a_step_has_a_slope_from_afar():
    features = features_of(NOISE, (NOISE > 0.3) + 0.1 * NOISE[::-1])
    step = 1 + features.lengths.argmin()
    rows = torch.tensor([[0.1], [0.5]], dtype=torch.float64, requires_grad=True)
    features.blurred()(rows)[:, step].sum().backward()
    heights = features(rows)[:, step]
    assert heights.diff().item() == pytest.approx(1)
    assert torch.all(rows.grad > 0.3)


def test_ignorance_is_zero_among_the_rows_and_grows_away_from_them():
    column = np.where(NOISE > 0, 1 + NOISE, NOISE - 1)
    features = features_of(column, NOISE[::-1])
    assert features.with_novelty(torch.tensor(column))[1].max() < 1e-20
    for path in ([1, 0.5, 0], [5, 10, 1000], [-5, -10, -1000]):
        rows = torch.tensor(path, dtype=torch.float64)[:, None]
        _, found = features.with_novelty(rows)
        assert torch.all(found.diff() > 0.01)


def test_normal_scores_reproduce_a_column_with_ties():
    column = np.where(WHOLE < 30, 0, np.exp(NOISE[:, 0]))[:, None]
    scores = NormalScores(fit_normal_scores(column, np.array([0])), CPU)
    found = scores.forward(torch.tensor(column))
    assert_allclose([found.mean(), found.std()], [0, 1], atol=0.02)
    levels = np.array([0.1, 0.5, 0.7, 0.9, 0.99])
    drawn = scores.inverse(torch.tensor(stats.norm.ppf(levels))[:, None])
    assert_allclose(drawn[:, 0], np.quantile(column, levels), rtol=0.03)
    assert scores.forward(torch.tensor([[np.nan]], dtype=torch.float64)).isnan()
