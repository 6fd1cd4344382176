"""The examples, run as a user runs them."""

import re
import runpy
import sys
import textwrap
from pathlib import Path

import pytest
from sklearn.base import is_regressor
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

from .helpers import customers

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr()

    return run


def test_quickstart(run, tmp_path):
    out, err = run("quickstart.py")
    unsure, sure = map(int, re.findall(r"Accuracy.*: (\d+)%", out))
    assert unsure < 90 < sure
    assert out.count(": diagnosis is") == out.count("\nWith mean ") == 3
    assert not err
    assert "Can the model be trusted?" in (tmp_path / "report.html").read_text("utf-8")


def test_digits(run, tmp_path):
    out, _ = run("digits.py", "--quick")
    assert out.count(" lowered, it would be ") == 2
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")


def test_tuning_by_ground_truth(run, tmp_path):
    picture = tmp_path / "new" / "trade_off.png"
    out, _ = run("tune_by_ground_truth.py", "--quick", "--output", picture)
    assert "Best: {'lambda_0':" in out
    assert float(re.search(r"score +(\S+)", out)[1]) > 0
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_readmes_examples(tmp_path, monkeypatch, capsys):
    readme = (EXAMPLES.parent / "README.rst").read_text("utf-8")
    own_model, networks = re.findall(r"code-block:: python\n((?:\n|    .*\n)+)", readme)
    monkeypatch.chdir(tmp_path)
    exec(textwrap.dedent(own_model), names := {})
    shown = re.search(r"code-block:: text\n\n((?:    .*\n)+)", readme)[1]
    call, cause, change, outcome = capsys.readouterr().out.splitlines()
    assert call == shown.strip().splitlines()[0]
    assert cause.startswith("The evidence conflicts. For Yes: contract is")
    assert change.startswith("With ")
    assert outcome.startswith("Of ")
    assert "predicts <strong>churn" in Path("report.html").read_text("utf-8")
    exec(textwrap.dedent(networks), names)
    assert "Rows summarised: 143" in capsys.readouterr().out
    assert len(set(names["search"].cv_results_["mean_test_score"])) == 3


def test_the_call_for_each_question_runs(tmp_path, monkeypatch):
    page = (EXAMPLES.parent / "docs" / "questions.rst").read_text("utf-8")
    setup = textwrap.dedent(
        re.search(r"code-block:: python\n((?:\n|    .*\n)+)", page)[1]
    )
    calls = re.findall(r"^      - ``(.*)``$", page, re.MULTILINE)
    assert len(calls) == page.count("    * - ") > 0
    monkeypatch.chdir(tmp_path)
    X, y = customers(500)
    X = X.select_dtypes("number")
    for model, target in [(GaussianNB(), y > 5.5), (BayesianRidge(), y)]:
        parts = train_test_split(X, target, random_state=0)
        names = dict(
            zip(["X_train", "X_test", "y_train", "y_test"], parts, strict=True)
        )
        exec(setup, names := names | {"model": model.fit(parts[0], parts[2])})
        for call in calls:
            if ("predict_interval" in call) == is_regressor(model):
                eval(call, names)
