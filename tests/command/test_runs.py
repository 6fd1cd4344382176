"""The whole command, and the files that it writes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from skclue import UncertaintyClassifier, inspection
from skclue._command import main
from skclue._command._data import read_data
from skclue._command._main import write_table
from skclue._command._options import parse_options
from skclue._display import CAUSES

from ..helpers import customers
from ..inspection.formulas import normals
from ..test_report import text_of
from .test_models import lgbm, rows

NUMBERS = ["income", "debt", "age"]


def run(flags, table=None, model=None):
    if table is not None:
        table.to_csv("in.csv", index=False)
    if model is not None:
        joblib.dump(model, "model.joblib")
        flags += " --model model.joblib"
    main(["in.csv", "y", *flags.split()])


def labelled(n_rows=200, seed=1):
    X, y = customers(n_rows, seed)
    return X[NUMBERS].assign(income=X["income"] / 1e4, y=(y > 5.5).astype(int))


@pytest.fixture(scope="module")
def logistic():
    table = labelled(300, seed=0)
    return LogisticRegression().fit(table[NUMBERS], table["y"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 'code' has categories that differ")
def test_semicolons_in_windows_1252_and_a_booster_from_elsewhere():
    X, y = rows(200, seed=1)
    booster = lgbm().fit(*rows()).booster_
    Path("m.txt").write_text(booster.model_to_string(), "utf-8", newline="\r\n")
    X.assign(Y=y).to_csv("in.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    run("--model m.txt --queue q.csv --output o.csv --report r.html --threshold 0.6")
    queue, proba = pd.read_csv("q.csv"), booster.predict(X)
    assert len(queue) == 40
    np.testing.assert_allclose(queue["probability"], proba[queue["row"]])
    assert queue["prediction"].tolist() == (proba[queue["row"]] >= 0.6).tolist()
    assert abs(queue["probability"][0] - 0.6) < 0.05
    assert f"{np.mean((proba >= 0.6) == y):.0%}" in Path("r.html").read_text("utf-8")
    for name in ("q.csv", "o.csv"):
        assert Path(name).read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [lightgbm.LGBMClassifier, lightgbm.LGBMRegressor])
def test_a_saved_model_and_parquet(kind, capsys):
    (X, y), (X_new, y_new) = customers(300), customers(200, seed=1)
    if kind is lightgbm.LGBMClassifier:
        y, y_new = (np.where(target > 5, "high", "low") for target in (y, y_new))
    X, X_new = (table.rename(columns={"debt": "net debt"}) for table in (X, X_new))
    model = kind(n_estimators=20, verbose=-1).fit(X.astype({"plan": "category"}), y)
    joblib.dump(model, "model.joblib")
    table = X_new.astype({"plan": str}).assign(y=y_new, note="unread")
    table.iloc[:, ::-1].to_parquet("in.parquet")
    flags = "--model model.joblib --queue q.parquet --report r.html --by plan note"
    main(["in.parquet", "y", *flags.split()])
    out, err = capsys.readouterr()
    assert "explained 40." in out
    assert "%" not in err  # No progress bar, as this is no terminal.
    queue = pd.read_parquet("q.parquet")
    expected = model.predict(X_new.astype({"plan": "category"}).loc[queue["row"]])
    assert queue["prediction"].tolist() == expected.tolist()
    assert queue["uncertainty_before"].is_monotonic_decreasing
    assert "The groups that you named" in Path("r.html").read_text("utf-8")


@pytest.mark.filterwarnings("default:There is no column")
def test_top_and_immutable_without_labels(logistic, capsys):
    flags = "--top 7 --immutable DEBT --queue q.csv --output o.csv"
    run(flags, labelled().drop(columns="y"), logistic)
    assert capsys.readouterr().err.startswith("warning: There is no column 'y'")
    assert len(pd.read_csv("q.csv")) == 7
    assert set() < set(pd.read_csv("o.csv")["feature"]) <= {"income", "age"}


@pytest.mark.filterwarnings("default:Nothing is in column")
def test_a_model_needs_no_labels_yet_in_the_targets_column(logistic, capsys):
    run("--top 7 --queue q.csv", labelled().assign(y=None), logistic)
    assert capsys.readouterr().err.startswith("warning: Nothing is in column 'y'")
    assert len(pd.read_csv("q.csv")) == 7


@pytest.mark.slow
@pytest.mark.parametrize("top", ["", "--top 1.0"])
def test_max_error_finds_the_rows_to_review(logistic, capsys, top):
    table = labelled(600)
    run(f"--max-error 0.2 {top} --queue q.csv --report r.html", table, logistic)
    X = table[NUMBERS]
    limit = inspection.review_threshold(logistic, X, table["y"], max_error=0.2)
    wrapper = UncertaintyClassifier(FrozenEstimator(logistic)).fit(X)
    expected = np.flatnonzero(wrapper.predict_uncertainty(X).total >= limit)
    assert 0 < len(expected) < 600
    queue = pd.read_csv("q.csv")
    assert len(queue) == (600 if top else len(expected))
    assert sorted(queue.query("needs_review")["row"]) == list(expected)
    printed = re.search(r"uncertainty of (\S+) or more", capsys.readouterr().out)
    assert float(printed[1]) == pytest.approx(limit, rel=1e-5)
    text = text_of(Path("r.html"))
    assert f"of {printed[1]} or more, here {len(expected) / 600:.0%} of them" in text
    some = f"{len(expected)} of the 600 explained" if top else f"the {len(queue)} most"
    assert f"The {len(expected) / 600:.0%} to review include {some}" in text


@pytest.mark.parametrize("is_belied", [False, True])
def test_the_queue_the_report_and_the_terminal_agree(capsys, is_belied):
    # The first class is the rare one.
    table = normals(3000)
    noise = np.random.default_rng(1).logistic(size=3000)
    table["y"] = np.where(2 * table.a + 2 + noise > 0, "good", "bad")
    model = LogisticRegression().fit(table[:500][["a", "b", "c"]], table["y"][:500])
    if is_belied:
        table["y"] = np.where(table.a / 2 + 1.5 + noise > 0, "good", "bad")
    run("--top 30 --held-out --queue q.csv --report r.html", table[500:], model)
    queue, text = pd.read_csv("q.csv", keep_default_na=False), text_of(Path("r.html"))
    _, first, *lines = capsys.readouterr().out.strip().splitlines()

    assert list(queue)[:4] == ["row", "cause", "action", "contradicted"]
    assert queue["action"].tolist() == [CAUSES[c].action for c in queue["cause"]]
    for cause, count in queue["cause"].value_counts().items():
        start = f"{CAUSES[cause].name}: {count}"
        assert start in text
        assert f"{start}. {CAUSES[cause].action}".strip() in "".join([first, *lines])
    words = f"contradict the model for {queue['contradicted'].sum()} of"
    assert (words in first) == (words in text) == is_belied
    assert queue["contradicted"].any() == is_belied
    for line in queue[:10].itertuples():
        title = text.split(f"Row {line.row}")[-1]
        shown = re.search(r"(\d+)% likely.*?(good|bad)", title).groups()
        assert shown == (f"{100 * line.probability:.0f}", line.probability_of)


@pytest.mark.slow
def test_task_seed_and_threshold_when_it_trains():
    table = labelled(100).assign(y=lambda t: t["y"] * 4)
    run("--threshold 0.9 --queue a.csv", table)
    run("--task regression --seed 1 --queue b.csv", table)
    first, second = pd.read_csv("a.csv"), pd.read_csv("b.csv")
    assert first["prediction"].tolist() == (4 * (first["probability"] >= 0.9)).tolist()
    assert "interval_low" in second
    assert set(first["row"]) != set(second["row"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task regression", "is for classification"),
        ("--max-error 0.1 --tolerance 1", "a classifier takes none"),
        ("--immutable height", "no column 'height'"),
    ],
)
def test_a_flag_that_does_not_suit_the_model(logistic, flags, message):
    with pytest.raises(SystemExit, match=message):
        run(flags, labelled(), logistic)


@pytest.mark.parametrize("flags", ["--top 0", "--top 1.5", "--threshold 1"])
def test_a_number_out_of_range(flags, capsys):
    with pytest.raises(SystemExit):
        run(flags)
    assert "between 0 and 1" in capsys.readouterr().err


def test_copies_groups_and_the_latest_rows_are_held_out_together():
    def split(table, *flags):
        table.to_csv("in.csv", index=False)
        return read_data(parse_options(["in.csv", "y", *flags])).hold_out(0.1, 0)

    table = labelled()
    fitted, tested = split(pd.concat([table] * 3))
    assert not set(fitted.X["debt"]) & set(tested.X["debt"])
    fitted, tested = split(table.assign(shop=table.index % 20), "--groups", "shop")
    assert (fitted.groups.nunique(), tested.groups.nunique()) == (18, 2)
    days = pd.date_range("2024-01-01", periods=200)
    for flags in (["--index-col", "4"], ["--drop", "day"]):
        _, tested = split(table.assign(day=days), *flags)
        assert tested.X["age"].tolist() == table["age"][-20:].tolist()


def test_a_column_that_gives_the_target_away_stops_it():
    table = labelled().assign(outcome=lambda t: t["y"] * 2.0)
    with pytest.raises(SystemExit, match=r"'outcome'.*--drop.*--keep"):
        run("", table)
    train = labelled(seed=0).assign(outcome=lambda t: t["y"] * 2.0)
    model = LogisticRegression(C=0.02).fit(train.drop(columns="y"), train["y"])
    with pytest.raises(SystemExit, match=r"'outcome'.*train the model without"):
        run("", table, model)
    run("--keep outcome --held-out --queue q.csv", table, model)
    assert len(pd.read_csv("q.csv")) == 40


@pytest.mark.slow
def test_what_the_pipeline_drops_is_no_leak_and_in_no_output(capsys):
    def private(table):
        emails = [f"user{i}@secret.example" for i in table.index]
        return table.assign(email=emails, secret_copy=table["y"])

    train = private(labelled(seed=0))
    columns = make_column_transformer(("passthrough", NUMBERS))
    model = make_pipeline(columns, LogisticRegression())
    model.fit(train.drop(columns="y"), train["y"])
    run("--queue q.csv --output o.csv --report r.html", private(labelled()), model)
    written = [Path(name).read_text("utf-8") for name in ("q.csv", "o.csv", "r.html")]
    for text in [*written, "".join(capsys.readouterr())]:
        assert "income" in text
        assert not re.search("secret|email", text)


def test_a_models_training_rows_are_refused():
    table = labelled(600)
    model = RandomForestClassifier(30, random_state=0).fit(table[NUMBERS], table["y"])
    with pytest.raises(SystemExit, match="--held-out"):
        run("--queue q.csv", table, model)
    assert not Path("q.csv").exists()


def test_a_regressors_training_rows_and_another_scale_are_refused():
    X, y = customers(600)
    table = X[NUMBERS].assign(y=y)
    with pytest.raises(SystemExit, match="--held-out"):
        run("", table, RandomForestRegressor(30, random_state=0).fit(X[NUMBERS], y))
    with pytest.raises(SystemExit, match="scale"):
        run("", table.assign(y=np.exp(y)), LinearRegression().fit(X[NUMBERS], y))


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("flag", ["--queue", "--output", "--report"])
def test_an_output_may_not_be_a_link_to_the_input(link, flag):
    Path("in.csv").write_text("a,y\n1,2\n")
    link("in.csv", "out.csv")
    with pytest.raises(SystemExit, match=r"out\.csv .* in use"):
        run(f"{flag} out.csv")
    assert Path("in.csv").read_text() == "a,y\n1,2\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--queue a.csv --output ./a.csv", "in use"),
        ("--queue q.xlsx", "would be written as CSV"),
        ("--model in.csv", "--model in.csv cannot be loaded"),
    ],
)
def test_a_file_that_will_not_do(flags, message):
    with pytest.raises(SystemExit, match=message):
        run(flags, labelled())


@pytest.mark.parametrize("name", ["q.csv", "q.parquet"])
def test_a_failure_while_writing_leaves_the_old_file(name, tmp_path, monkeypatch):
    (path := tmp_path / name).write_text("old")
    write = Path.write_bytes

    def run_out_of_space(self, content):
        write(self, content[:10])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        write_table(path, labelled())
    assert [(p, p.read_text()) for p in tmp_path.iterdir()] == [(path, "old")]


def test_text_stays_text_in_a_spreadsheet():
    write_table(Path("out.csv"), pd.DataFrame({"+a": ["=1+1", "é"], "n": [-1, 2]}))
    assert Path("out.csv").read_text("utf-8") == "\ufeff'+a,n\n'=1+1,-1\né,2\n"


@pytest.mark.slow
def test_python_runs_it_as_a_module():
    def call(*arguments):
        command = [sys.executable, "-m", "skclue", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert "a pickle runs its code" in " ".join(call("--help").stdout.split())
    failed = call("nowhere.csv", "y")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)


@pytest.mark.slow
def test_a_network_on_semicolons_and_decimal_commas(capsys):
    X, y = customers(60)
    X.assign(y=y, id=range(60)).to_csv("in.csv", sep=";", decimal=",", index=False)
    with pytest.raises(SystemExit, match=r"no column 'y'.*--sep"):
        run("--sep |")
    run("--drop id --output new/out.csv")
    assert "Fitted on 54 rows and explained 6." in capsys.readouterr().out
    assert {"debt"} <= set(pd.read_csv("new/out.csv")["feature"]) <= set(X)


@pytest.mark.slow
def test_errors_name_flags_and_text_stays_text():
    X, y = customers(60)
    with pytest.raises(SystemExit, match=r"--na-values.*target in --categorical"):
        run("", X.assign(y=y.map("{:.2f}%".format)))
    run("--output out.csv", X.add_prefix("=").assign(y=y))
    assert set(pd.read_csv("out.csv")["feature"].str[:2]) == {"'="}


@pytest.mark.slow
def test_credit(data_dir, capsys):
    labels, file = ["SEX", "EDUCATION", "MARRIAGE"], data_dir / "credit.csv"
    outputs = "--output", "changes.csv", "--queue", "queue.csv"
    main([str(file), "default", "--categorical", *labels, *outputs])
    assert "Fitted on 27,000 rows and explained 3,000." in capsys.readouterr().out
    queue = pd.read_csv("queue.csv")
    assert queue["uncertainty_after"].mean() <= 0.8 * queue["uncertainty_before"].mean()
    assert np.mean(queue["status"] == "explained") >= 0.9

    credit, changes = pd.read_csv(file), pd.read_csv("changes.csv")
    assert np.sum(~changes["follows"]) <= 4 * len(queue)
    assert not np.any(changes["new_value"] % 1)
    for name in labels:
        assert {*changes["new_value"][changes["feature"] == name]} <= {*credit[name]}
