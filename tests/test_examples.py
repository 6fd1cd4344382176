"""The examples, run as a user runs them."""

import re
import runpy
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
    assert "100%" in err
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


def test_any_csv(run, tmp_path):
    X, y = customers(60)
    X.assign(y=y, id=range(60)).to_csv(
        tmp_path / "in.csv", sep=";", decimal=",", index=False
    )
    with pytest.raises(SystemExit, match=r"no column 'y'.*--sep"):
        run("explain_csv.py", tmp_path / "in.csv", "y", "--sep", "|")
    options = [
        "--sep",
        ";",
        "--decimal",
        ",",
        "--drop",
        "id",
        "--output",
        tmp_path / "new" / "out.csv",
    ]
    out, _ = run("explain_csv.py", tmp_path / "in.csv", "y", *options)
    assert "Fitted on 54 rows and explained 6." in out
    assert {"debt"} <= set(pd.read_csv(options[-1])["feature"]) <= set(X)


def test_a_csvs_errors_name_flags_and_its_text_stays_text(run, tmp_path):
    X, y = customers(60)
    X.assign(y=y.map("{:.2f}%".format)).to_csv("in.csv", index=False)
    with pytest.raises(SystemExit, match=r"--na-values.*target in --categorical"):
        run("explain_csv.py", "in.csv", "y")
    X.add_prefix("=").assign(y=y).to_csv("in.csv", index=False)
    run("explain_csv.py", "in.csv", "y", "--output", "out.csv")
    assert set(pd.read_csv("out.csv")["feature"].str[:2]) == {"'="}


def test_credit(run, data_dir, tmp_path):
    labels = ["SEX", "EDUCATION", "MARRIAGE"]
    options = ["--categorical", *labels, "--output", tmp_path / "changes.csv"]
    out, _ = run("explain_csv.py", data_dir / "credit.csv", "default", *options)
    assert "Fitted on 27,000 rows and explained 3,000." in out
    before, after = (
        float(re.search(rf"{name} +([\d.]+)", out)[1])
        for name in ["as given", "counterfactuals"]
    )
    assert after <= 0.8 * before
    explained, n_changes = re.search(
        r"(\d+)% are explained, with ([\d.]+)", out
    ).groups()
    assert int(explained) >= 90
    assert float(n_changes) <= 4

    credit, changes = (
        pd.read_csv(data_dir / "credit.csv"),
        pd.read_csv(tmp_path / "changes.csv"),
    )
    assert not np.any(changes["new_value"] % 1)
    for name in labels:
        assert set(changes["new_value"][changes["feature"] == name]) <= set(
            credit[name]
        )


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
