import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor

from skclue._command import main
from skclue._command._files import read_data, write_table
from skclue._command._options import parse_options

from .helpers import customers

CSV = "sex,pool,fee\nm,None,1.5\nf,Café,2\n"


@pytest.fixture(autouse=True)
def _in_a_new_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read(tmp_path):
    def read(text, *flags, encoding="utf-8"):
        (tmp_path / "in.csv").write_text(text, encoding)
        X, y, _ = read_data(parse_options(["in.csv", "fee", *flags]))
        return X.assign(fee=y).to_dict("list")

    return read


@pytest.mark.parametrize(
    ("text", "encoding", "flags"),
    [
        (CSV, "utf-8-sig", []),
        (CSV.replace(",", ", "), "utf-8", []),
        (CSV.replace("\n", ",\n"), "utf-8", []),
        ("sex,pool,fee\nm,None,1.5,\nf,Café,2,\n", "utf-8", []),
        (",sex,pool,fee\n0,m,None,1.5\n1,f,Café,2\n", "utf-8", ["--index-col", "0"]),
        ("sex,pool,fee\n0,m,None,1.5\n1,f,Café,2\n", "utf-8", ["--index-col", "0"]),
        (CSV, "cp1252", ["--encoding", "cp1252"]),
        (f"Fees\n{CSV}", "utf-8", ["--skiprows", "1"]),
    ],
)
def test_a_csv_reads_as_the_clean_one_or_names_its_flag(read, text, encoding, flags):
    expected = {"sex": ["m", "f"], "pool": ["None", "Café"], "fee": [1.5, 2]}
    assert read(text, *flags, encoding=encoding) == expected
    if flags:
        with pytest.raises(ValueError, match=flags[0]):
            read(text, encoding=encoding)


def test_cells_are_not_guessed_at(read):
    german = (
        "rent;fee\n950;1,5\n1.200;2\nSumme;3,5\n",
        "--sep",
        ";",
        "--decimal",
        ",",
        "--skipfooter",
        "1",
    )
    assert read(*german) == {"rent": ["950", "1.200"], "fee": [1.5, 2]}
    assert read(*german, "--thousands", ".")["rent"] == [950, 1200]
    zips = read("zip,fee\n01234,1\n1234,2\n", "--categorical", "zip")["zip"]
    assert zips == ["01234", "1234"]
    assert read(CSV.replace(",", "\t"), "--sep", r"\t") == read(CSV)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("fee,a,fee\n1,2,3\n", [], "'fee' twice"),
        (CSV, ["--encoding", "ansi"], "--encoding"),
        (CSV, ["--queue", "in.csv"], "in use"),
        (CSV, ["--model", "in.csv"], "--model in.csv cannot be loaded"),
        (CSV, ["--index-col", "9"], "--index-col 9"),
        (CSV, ["--queue", "q.xlsx"], "would be written as CSV"),
        ("", [], "No columns"),
        ("a,fee\n", [], "no rows"),
    ],
)
def test_an_error_is_one_line(tmp_path, text, flags, message):
    (tmp_path / "in.csv").write_text(text, "utf-8")
    with pytest.raises(SystemExit, match=f"^error: .*{message}") as caught:
        main(["in.csv", "fee", *flags])
    assert "\n" not in caught.value.code
    assert (tmp_path / "in.csv").read_text("utf-8") == text


def test_row_labels_stay_text(tmp_path):
    (tmp_path / "in.csv").write_text("id,a,fee\n007,1,2\n7,3,4\n")
    X, *_ = read_data(parse_options(["in.csv", "fee", "--index-col", "0"]))
    assert X.index.tolist() == ["007", "7"]


@pytest.mark.slow
@pytest.mark.filterwarnings("default:There is no column")
def test_a_classifier_needs_no_labels(tmp_path, capsys):
    X, y = customers(200)
    X = X.select_dtypes("number")
    joblib.dump(
        LGBMClassifier(n_estimators=20, verbose=-1).fit(X, y > 5), "model.joblib"
    )
    X.to_csv("in.csv", index=False)
    main(
        [
            "in.csv",
            "y",
            "--model",
            "model.joblib",
            "--queue",
            "q.csv",
            "--report",
            "r.html",
        ]
    )
    assert capsys.readouterr().err.startswith("warning: There is no column 'y'")
    assert len(pd.read_csv("q.csv")) == 40


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    frame = pd.DataFrame(
        {"a": ["=1+1", "b"], "n": [-1, 2]}, pd.Index(["@x", "y"], name="+id")
    )
    write_table(tmp_path / "out.csv", frame, index=True)
    assert pd.read_csv("out.csv").to_dict("list") == {
        "'+id": ["'@x", "y"],
        "a": ["'=1+1", "b"],
        "n": [-1, 2],
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LGBMClassifier, LGBMRegressor])
def test_a_saved_model_and_parquet(kind, tmp_path, capsys):
    (X, y), (X_new, y_new) = customers(300), customers(200, seed=1)
    if kind is LGBMClassifier:
        y, y_new = (np.where(target > 5, "high", "low") for target in (y, y_new))
    X, X_new = (table.rename(columns={"debt": "net debt"}) for table in (X, X_new))
    model = kind(n_estimators=20, verbose=-1).fit(X.astype({"plan": "category"}), y)
    joblib.dump(model, "model.joblib")
    rows = X_new.astype({"plan": str}).assign(y=y_new, note="unread")
    rows.iloc[:, ::-1].to_parquet("in.parquet")
    flags = "--model model.joblib --queue q.parquet --report r.html --by plan note"
    main(["in.parquet", "y", *flags.split()])
    out, err = capsys.readouterr()
    assert "explained 40." in out
    assert "%" not in err  # No progress bar, as this is no terminal.
    queue = pd.read_parquet("q.parquet")
    expected = model.predict(X_new.astype({"plan": "category"}).loc[queue["row"]])
    assert queue["prediction"].tolist() == expected.tolist()
    assert queue["uncertainty_before"].is_monotonic_decreasing
    assert "The groups that you named" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.slow
def test_python_runs_it_as_a_module():
    def run(*arguments):
        command = [sys.executable, "-m", "skclue", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert "a pickle runs its code" in " ".join(run("--help").stdout.split())
    failed = run("nowhere.csv", "y")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
