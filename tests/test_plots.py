import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_allclose

from skclue.datasets import make_uncertain_regression
from skclue.metrics import ground_truth_report
from skclue.plot import plot_trade_off

from .helpers import quick_sensitivity


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_trade_off():
    X, y, truth = make_uncertain_regression(200, 4, random_state=0)
    explainer = quick_sensitivity().fit(X, y)
    found = {f"${v}$": explainer.set_params(delta_0=v).explain(X) for v in (0.1, 0.3)}
    ax = plt.subplots()[1]
    assert plot_trade_off(found, truth, ax=ax) is ax
    report = ground_truth_report(truth, found["$0.3$"])
    for line, name in zip(ax.lines, ["model", "true"], strict=False):
        assert_allclose(line.get_xdata(), [0.1, 0.3])
        remaining = (
            report[f"{name}_uncertainty_after"] / report[f"{name}_uncertainty_before"]
        )
        assert line.get_ydata()[1] == pytest.approx(remaining)
    assert [(t.get_text(), t.get_parse_math()) for t in ax.texts] == [
        (k, False) for k in found
    ]
    with pytest.raises(TypeError, match="must be a dict"):
        plot_trade_off(list(found.values()))
