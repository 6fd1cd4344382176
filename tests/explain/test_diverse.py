from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from ..helpers import (
    customers,
    new_customers,
    quick_classifier,
    quick_explainer,
    with_params,
)

NEW = new_customers()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sparse", "dense"])
def test_alternatives_differ_and_come_best_first(dense, method):
    explainer = with_params(dense, method=method, immutable=["owner"])
    found = explainer.explain_diverse(NEW, 6)
    assert len(found) == 6
    assert np.sum(found[1].status == "explained") > 5
    assert set(found[0].status) <= {"explained", "no_improvement"}
    assert set(found[1].status) == {"explained", "no_alternative"}
    assert set(found[-1].status) == {"no_alternative"}
    pd.testing.assert_frame_equal(found[-1].counterfactuals, NEW)
    assert not any(e.changed[:, -1].any() for e in found)

    def loss(e):
        return np.hypot(
            e.uncertainty_after.total / e.uncertainty_before.total, e.distance
        )

    for better, worse in combinations(found, 2):
        both = worse.status == "explained"
        assert np.all(better.status[both] == "explained")
        assert np.all((better.changed != worse.changed).any(axis=1)[both])
        assert np.all((loss(better) <= loss(worse) + 1e-9)[both])


def test_a_row_on_the_boundary_is_offered_both_classes():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 1))
    explainer = quick_explainer(quick_classifier(n_steps=400)).fit(
        table, table[:, 0] > 0
    )
    first, second, third = explainer.explain_diverse(np.array([[0.0]]))
    assert {first.prediction_after[0], second.prediction_after[0]} == {False, True}
    assert [e.status[0] for e in (second, third)] == ["explained", "no_alternative"]


@pytest.mark.parametrize("method", ["sparse", "dense"])
def test_radius_limits_the_move_in_latent_space(dense, method):
    explainer, rows = (
        with_params(dense, method=method, lambda_0=0.05),
        customers(60)[0],
    )

    def moves(radius):
        encode = explainer.generator_.encode
        found = explainer.explain_diverse(rows, 2, radius=radius)
        return np.array(
            [
                np.linalg.norm(encode(e.counterfactuals) - encode(rows), axis=1)
                for e in found
            ]
        )

    assert 0 < moves(0.7).max() <= 0.7 < moves(None).max()


def test_bad_arguments_are_refused(sparse):
    with pytest.raises(ValueError, match="n_counterfactuals"):
        sparse.explain_diverse(NEW, 0)
    with pytest.raises(ValueError, match="radius"):
        sparse.explain_diverse(NEW, radius=-1)
