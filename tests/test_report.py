import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from scipy import special

from skclue import CLUESummariser, inspection, write_report

from .helpers import (
    HOSTILE,
    customers,
    hostile_customers,
    quick_classifier,
    quick_explainer,
    with_params,
)
from .inspection.formulas import Classifier, Regressor, explainer_of, normals

X, Y = customers(400)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def everything():
    """All the optional arguments, with hostile text in each."""
    table, y = hostile_customers()
    y = pd.Series(y, table.index, name=HOSTILE)
    explainer = quick_explainer(quick_classifier(n_steps=300)).fit(table, y)
    gappy = table.mask(np.arange(table.size).reshape(table.shape) % 7 == 0)
    return {"explainer": explainer, "X": gappy, "y": y, "title": HOSTILE}


@pytest.fixture(scope="module")
def hostile(everything):
    return everything["explainer"].explain(everything["X"])


def text_of(path):
    return " ".join(re.sub(r"<[^>]*>", "", path.read_text("utf-8")).split())


def page(tmp_path, explainer, rows, y=None, **arguments):
    """Return the text of a whole report."""
    e, path = explainer.explain(rows, top=0.2), tmp_path / "report.html"
    write_report(path, e, explainer=explainer, X=rows, y=y, **arguments)
    return text_of(path)


def headings(tmp_path):
    return re.findall(
        "<h2.*?>(.*?)</h2>", (tmp_path / "report.html").read_text("utf-8")
    )


def test_a_classifiers_report(tmp_path):
    rows, churn = normals(1000), np.random.default_rng(2).random(1000)
    churn = pd.Series(
        np.where(churn < special.expit(2 * rows.a), "yes", "no"), name="Churn"
    )
    explainer = explainer_of(Classifier(lambda X: 2 * X.a), rows, 100)
    text = page(tmp_path, explainer, rows, churn, title="Leavers")
    assert headings(tmp_path) == [
        "Can the model be trusted?",
        "Where can it not be trusted?",
        "Which rows should a person review?",
        "What makes it unsure?",
        "What would help?",
        "The most uncertain rows",
        "The method, and its limits",
    ]
    assert "Leavers The model predicts Churn (no or yes) from 3 columns." in text
    assert f"right {np.mean((rows.a > 0) == (churn == 'yes')):.0%} of the time" in text
    assert "can be taken at its word" in text
    assert "No kind of row stands out for unexpected errors" in text
    limit = inspection.review_threshold(explainer, rows, churn, max_error=0.1)
    passed = np.mean(explainer.predict_uncertainty(rows).total < limit)
    assert f"{passed:.0%} of the rows can go through without a person" in text
    assert "at most 10% of those are wrong" in text
    line = inspection.review_curve(explainer, rows, churn).iloc[200]
    assert f"20%200{line['errors_caught']:.0%}{line['error']:.0%}" in text
    assert text.count("With these changes, it would be") == 20
    assert "cannot say how much more data would help" in text
    assert not re.search(r"nats|\bnan\b|None", text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("logit", "words"),
    [
        (lambda X: 6 * X.a, "surer than it should be"),
        (lambda X: 0.7 * X.a, "less sure than it could be"),
        (lambda X: 1.6 * X.a + 0.4, "probabilities are off"),
        (lambda X: 2 * X.a + 2, "scores are not probabilities"),
    ],
)
def test_a_miscalibrated_classifier_is_called_so(tmp_path, logit, words):
    rows = normals(3000)
    y = np.random.default_rng(1).random(3000) < special.expit(2 * rows.a)
    e = explainer_of(Classifier(logit), rows[:300], 100).explain(rows[:5])
    write_report(tmp_path / "r.html", e, X=rows, y=np.where(y, "yes", "no"))
    assert words in text_of(tmp_path / "r.html")


def findings(tmp_path):
    html = (tmp_path / "report.html").read_text("utf-8")
    return re.findall(r"(?s)<li>\s*<strong>(.*?)</strong>", html.split("<h2")[0])


def test_a_confirmed_segment_and_the_named_groups(tmp_path):
    rows = normals(2000).assign(shop=np.resize(["north", "south", "web"], 2000))
    logits = np.where(rows["shop"] == "web", 0, 2 * rows.a)
    y = np.where(np.random.default_rng(1).logistic(logits) > 0, "yes", "no")
    explainer = explainer_of(Classifier(lambda X: 2 * X.a), rows, 100)
    text = page(tmp_path, explainer, rows, y, by="shop")
    assert "Do not rely on it where shop is web." in findings(tmp_path)
    assert len(findings(tmp_path)) == 3
    for line in inspection.find_segments(explainer, rows, y, by="shop").itertuples():
        assert f"{line.n_rows} {line.error:.0%}{line.expected_error:.0%}" in text


def test_the_level_of_an_amount_is_set_aside(tmp_path):
    rows = normals(1000)
    model = Regressor(
        lambda X: np.exp(X.a), lambda X: np.exp(X.a + 0.4 * X.b.clip(0)) / 5
    )
    text = page(tmp_path, explainer_of(model, rows, 100), rows)
    assert "it is least sure where b is above" in findings(tmp_path)[0]
    assert "Cause 1: surer with lower b" in text


def test_the_printed_threshold_is_the_one_that_was_tested(tmp_path):
    rows = normals(3000)
    model = Classifier(lambda X: np.sign(X.a) * np.where(X.b > 0, 3.6, 0.51))
    y = np.random.default_rng(1).random(3000) < model.predict_proba(rows)[:, 1]
    explainer = explainer_of(model, rows[:300], 100)
    e = explainer.explain(rows[:20])
    write_report(tmp_path / "r.html", e, X=rows, y=np.where(y, "yes", "no"))
    text = text_of(tmp_path / "r.html")
    limit = float(re.search(r"total uncertainty of ([\d.]+) or more", text)[1])
    assert (rows.b > 0).equals(
        pd.Series(explainer.predict_uncertainty(rows).total < limit)
    )


def test_a_regressors_report(sparse, tmp_path):
    rows, y = customers(300, seed=1)
    rows.loc[::2, "income"] = np.nan
    text, model = page(tmp_path, sparse, rows, y), sparse.estimator_
    low, high = model.predict_interval(rows).T
    assert f"held it {np.mean((low <= y) & (y <= high)):.0%} of the time" in text
    assert f"off by {np.abs(model.predict(rows) - y).mean():#.3g} on average" in text
    assert "It learnt from 400 rows." in text
    parts = sparse.explain(rows, top=0.2).uncertainty_before
    assert f"{np.mean((parts.epistemic / parts.total) ** 2):.0%} of the doubt" in text
    assert str(inspection.select_for_labelling(sparse, rows, 1)[0]) in text
    assert text.count("The whole row") == 10


@pytest.mark.filterwarnings("ignore:.*few rows will be explained")
def test_only_cells_that_matter_are_asked_for(tmp_path):
    rows = normals(200)
    explainer = explainer_of(Regressor(lambda X: 3 * X.a.fillna(0)), rows, 100)
    assert "missing cells" not in page(tmp_path, explainer, rows)
    assert "Can the model be trusted?" not in headings(tmp_path)
    assert "cells would not" in page(tmp_path, explainer, rows.assign(b=np.nan))
    text = page(tmp_path, explainer, rows.assign(a=np.nan, b=np.nan))
    assert re.search(r"should fall by a40\d+% More", text)


@pytest.mark.parametrize("has_summary", [False, True])
def test_causes_are_counted_over_the_uncertain_rows(sparse, tmp_path, has_summary):
    e, path = sparse.explain(X[:150]), tmp_path / "report.html"
    summary = (
        CLUESummariser(random_state=0).fit(e).summarise(e) if has_summary else None
    )
    write_report(path, e, summary, X=X[:150])
    text = text_of(path)
    assert "We took the 30 most uncertain rows" in text
    shares = re.findall(r"(\d+)% of the uncertain rows \((\d+)\)", text)
    assert [int(share) for share, _ in shares] == [
        round(int(n) / 0.3) for _, n in shares
    ]
    numbers = re.findall(r"Cause (\d): ", text)
    assert numbers == list("123456"[: len(shares)])
    assert set() < set(re.findall(r"under cause (\d)", text)) <= set(numbers)
    order = np.argsort(-e.uncertainty_before.total)
    assert re.findall(r"Row (\d+),", text) == list(map(str, order[:10]))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_the_size_grows_with_neither_rows_nor_text(dense, tmp_path):
    e = dense.explain(X)
    write_report(tmp_path / "report.html", e[np.arange(30_000) % 400])
    assert "for 30,000 rows" in text_of(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 100_000

    notes = pd.DataFrame("<" * 1000, X.index[:60], range(200)).add_prefix("note ")
    explainer = quick_explainer().fit(wordy := X[:60].join(notes), Y[:60])
    assert "has no room" in page(tmp_path, explainer, wordy, Y[:60])
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


def test_a_report_on_one_row_that_did_not_change(sparse, tmp_path):
    write_report(
        str(tmp_path / "r.html"), with_params(sparse, immutable=list(X)).explain(X[:1])
    )
    assert "No common cause was found" in text_of(tmp_path / "r.html")


def test_a_failure_leaves_the_old_file_whole(hostile, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("old")
    write = Path.write_text

    def run_out_of_space(self, text, **kwargs):
        write(self, text[:100], **kwargs)
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        write_report(path, hostile)
    assert [(p, p.read_text()) for p in tmp_path.iterdir()] == [(path, "old")]


def test_bad_arguments_are_refused(hostile, sparse, tmp_path):
    for arguments, message in [
        ({"y": Y}, "y needs X"),
        ({"X": X}, "feature names should match"),
        ({"explainer": sparse}, "fitted on another table"),
    ]:
        with pytest.raises(ValueError, match=message):
            write_report(tmp_path / "r.html", hostile, **arguments)
    with pytest.raises(TypeError, match="explainer must be"):
        write_report(tmp_path / "r.html", hostile, explainer=sparse.estimator_)
    with pytest.raises(TypeError, match="result of explain"):
        write_report(tmp_path / "r.html", hostile.delta)
    with pytest.raises(ValueError, match="no rows"):
        write_report(tmp_path / "r.html", hostile[:0])
    with pytest.raises(
        FileNotFoundError, match=r"folder of .*nowhere.* does not exist"
    ):
        write_report(tmp_path / "nowhere" / "r.html", hostile)


def test_users_text_is_escaped_and_nothing_is_fetched(hostile, everything, tmp_path):
    write_report(tmp_path / "report.html", hostile, **everything)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert not re.search(r"""https?:|url\(|@import|(src|href)="(?!data:|#)""", page)


# The report has no scripts, so a page around it takes the measurements.
FRAME = """<iframe src="report.html" style="width: %dpx; border: 0"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, root = page.documentElement;
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify({
    overflow: root.scrollWidth - root.clientWidth, text: page.body.innerText,
    scripts: page.scripts.length, chart: page.querySelector("svg").clientHeight,
  }));
}</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [390, 1280])
def test_the_report_in_a_browser(hostile, everything, tmp_path, width):
    write_report(tmp_path / "report.html", hostile, **everything)
    (tmp_path / "frame.html").write_text(FRAME % width)
    flags = "headless no-sandbox disable-gpu no-first-run disable-background-networking"
    flags += (
        " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    )
    dom = subprocess.run(
        [
            CHROMIUM,
            *(f"--{flag}" for flag in flags.split()),
            f"--user-data-dir={tmp_path / 'profile'}",
            (tmp_path / "frame.html").as_uri(),
        ],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    ).stdout
    seen = json.loads(unquote(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert (seen["overflow"], seen["scripts"]) == (0, 0)
    assert seen["chart"] > 150
    assert HOSTILE in seen["text"]
