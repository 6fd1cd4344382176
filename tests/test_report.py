import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import special
from sklearn.frozen import FrozenEstimator

from skclue import CLUESummariser, inspection, write_report
from skclue._display import CAUSES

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
    explainer = quick_explainer(quick_classifier(n_steps=300)).fit(table[::2], y[::2])
    gappy = table.mask(np.arange(table.size).reshape(table.shape) % 7 == 0)
    return {"explainer": explainer, "X": gappy[1::2], "y": y[1::2], "title": HOSTILE}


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
        "Why is it unsure, and what would help?",
        "Can the model be trusted?",
        "Where can it not be trusted?",
        "Which rows should a person review?",
        "What would make it surer?",
        "The most uncertain rows",
        "The method, and its limits",
    ]
    assert "Leavers The model predicts Churn (no or yes) from 3 columns." in text
    assert f"right {np.mean((rows.a > 0) == (churn == 'yes')):.0%} of the time" in text
    assert "can be taken at its word" in text
    assert "found no kind of row with more unexpected errors" in text
    limit = inspection.review_threshold(explainer, rows, churn, max_error=0.1)
    passed = np.mean(explainer.predict_uncertainty(rows).total < limit)
    assert f"{passed:.0%} of the rows can go through without a person" in text
    assert "at most 10% of those are wrong" in text
    line = inspection.review_curve(explainer, rows, churn).iloc[200]
    assert f"20%200{line['errors_caught']:.0%}{line['error']:.0%}" in text
    sides = re.findall("From both sides(.*?)The whole row", text)
    assert [re.findall(r"likely to be (no|yes)", s) for s in sides] == [
        ["no", "yes"]
    ] * 10
    assert "more data" not in text.lower()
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


def rows_of_the_cases(text):
    return list(
        map(int, re.findall(r"Row (\d+)", text.split("The most uncertain")[-1]))
    )


@pytest.mark.slow
def test_a_confirmed_segment_and_the_named_groups(tmp_path):
    rows = normals(2000).assign(shop=np.resize(["north", "south", "web"], 2000))
    logits = np.where(rows["shop"] == "web", 0, 2 * rows.a)
    y = np.where(np.random.default_rng(1).logistic(logits) > 0, "yes", "no")
    explainer = explainer_of(Classifier(lambda X: 2 * X.a), rows, 100)
    text = page(tmp_path, explainer, rows, y, by="shop")
    assert "Do not rely on it where shop is web." in findings(tmp_path)
    assert findings(tmp_path)[0].startswith("Real outcomes contradict")
    assert len(findings(tmp_path)[1:]) == 3
    for line in inspection.find_segments(explainer, rows, y, by="shop").itertuples():
        assert f"{line.n_rows} {line.error:.0%}{line.expected_error:.0%}" in text


@pytest.mark.slow
def test_the_level_of_an_amount_is_set_aside(tmp_path):
    rows = normals(1000)
    model = Regressor(
        lambda X: np.exp(X.a), lambda X: np.exp(X.a + 0.4 * X.b.clip(0)) / 5
    )
    explainer = explainer_of(model, rows, 100)
    text = page(tmp_path, explainer, rows)
    assert "it is least sure where b is above" in findings(tmp_path)[1]
    assert "work by lowering the prediction" in text
    # It is still of the rows that it was given.
    given = np.argsort(-explainer.predict_uncertainty(rows).total)[:200]
    assert rows_of_the_cases(text) == given[:10].tolist()
    assert {*map(int, re.findall(r"Row (\d+)", text))} <= {*given}
    relative = with_params(explainer, relative=True, lambda_y=3)
    assert "Surer with lower b" in page(tmp_path, relative, rows)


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


@pytest.mark.slow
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
    assert text.count("The whole row") == 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*few rows will be explained")
def test_only_cells_that_matter_are_asked_for(tmp_path):
    rows = normals(200)
    explainer = explainer_of(Classifier(lambda X: 4 * X.a.fillna(0)), rows, 100)
    missing = CAUSES["missing"]
    assert missing.name not in page(tmp_path, explainer, rows)
    assert "Can the model be trusted?" not in headings(tmp_path)
    assert missing.name not in page(tmp_path, explainer, rows.assign(b=np.nan))
    text = page(tmp_path, explainer, rows.assign(a=np.nan, b=np.nan))
    assert findings(tmp_path)[0].startswith(f"{missing.name}: 40 of the 40")
    assert f"Rests on: a (in 40). 40 (100%) {missing.action}" in text


@pytest.mark.parametrize("top", [20, 150])
def test_the_report_is_of_the_rows_of_the_queue(sparse, tmp_path, top):
    e, path = sparse.explain(X[:150], top=top), tmp_path / "report.html"
    write_report(path, e[::-1], X=X[:150])
    text, queue = text_of(path), e.to_frame(per="row")
    words = "most uncertain" if top < 150 else "explained"
    assert f"how the {top} {words} rows divide" in text
    for cause, count in queue["cause"].value_counts().items():
        assert f"{CAUSES[cause].name}: {count} " in text.split("Why is it")[0]
    assert rows_of_the_cases(text) == queue.index[:10].tolist()
    assert list(tmp_path.iterdir()) == [path]


def group_headings(tmp_path):
    html = (tmp_path / "report.html").read_text("utf-8")
    return re.findall("<h3>Surer with (.*?)</h3>", html)


@pytest.mark.slow
def test_groups_are_of_confirmed_columns_and_their_cards_make_the_change(tmp_path):
    rows = normals(1500, ["signal", "other", "useless", "idle"])
    y = np.random.default_rng(1).logistic(2 * rows.signal + rows.other) > 0
    # It is overfitted, so the columns of noise do move it.
    model = LGBMClassifier(n_estimators=60, verbose=-1).fit(rows[:800], y[:800])
    explainer = quick_explainer(FrozenEstimator(model)).fit(rows[:800], y[:800])
    page(tmp_path, explainer, rows[800:])
    assert "signal" in group_headings(tmp_path)[0]
    assert not re.search("useless|idle", str(group_headings(tmp_path)))
    html = (tmp_path / "report.html").read_text("utf-8")
    for group in re.findall(r'(?s)<article class="group">(.*?)</article>', html):
        column = re.search("signal|other", group)[0]
        assert f">{column}</th>" in group.split("A typical row")[1]

    text = page(tmp_path, explainer.set_params(confirm=False), rows[800:])
    assert not group_headings(tmp_path)
    assert "not confirmed, so they are not grouped" in text


def test_a_summary_decides_the_groups(dense, tmp_path):
    e = dense.explain(X[:150], top=60)
    for n_components in (1, 3):
        summariser = CLUESummariser(n_components, max_similarity=1, random_state=0)
        summary = summariser.fit(e).summarise(e)
        write_report(tmp_path / "report.html", e, summary)
        text = text_of(tmp_path / "report.html")
        sizes = re.findall(r"This group has (\d+) of the 60 rows", text)
        assert sorted(map(int, sizes)) == sorted(summary.to_frame()["size"])
        assert "which were not confirmed" in text


@pytest.mark.slow
def test_a_contradiction_comes_first(tmp_path):
    rows = normals(4000)
    explainer = explainer_of(Classifier(lambda X: 2 * X.a), rows[:500], 100)
    for slope in (2, 0):
        y = np.where(np.random.default_rng(1).logistic(slope * rows.a) > 0, "yes", "no")
        e = explainer.explain(rows, top=20)
        write_report(tmp_path / "report.html", e, X=rows, y=y, held_out=True)
        is_first = findings(tmp_path)[0].startswith("Real outcomes contradict")
        assert is_first == ("contradict" in headings(tmp_path)[0]) == (not slope)
    # An explanation's own outcomes need no X.
    write_report(tmp_path / "report.html", e.with_outcomes(rows, y, held_out=True))
    assert "contradict the model for 20 of the 20" in findings(tmp_path)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("max_error", "words"),
    [
        (0.075, "at most 7.5% of the rows that go through"),
        (0.4, "None needs it. With 95% confidence, at most 40% of all"),
        (0.0001, "no threshold that keeps the errors to 0.01%"),
    ],
)
def test_max_error_chooses_the_threshold(tmp_path, max_error, words):
    rows = normals(1000)
    y = np.where(np.random.default_rng(1).logistic(3 * rows.a) > 0, "yes", "no")
    e = explainer_of(Classifier(lambda X: 3 * X.a), rows[:300]).explain(rows, top=5)
    write_report(tmp_path / "r.html", e, X=rows, y=y, max_error=max_error)
    assert words in text_of(tmp_path / "r.html")


@pytest.mark.slow
def test_the_size_grows_with_neither_rows_nor_text(dense, tmp_path):
    e = dense.explain(X)
    write_report(tmp_path / "report.html", e[np.arange(30_000) % 400])
    assert "for 30,000 rows" in text_of(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 100_000

    notes = pd.DataFrame("<" * 1000, X.index, range(200)).add_prefix("note ")
    explainer = quick_explainer().fit((wordy := X.join(notes))[:60], Y[:60])
    assert "has no room" in page(tmp_path, explainer, wordy[60:120], Y[60:120])
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


def test_a_report_on_one_row_that_did_not_change(sparse, tmp_path):
    write_report(
        str(tmp_path / "r.html"), with_params(sparse, immutable=list(X)).explain(X[:1])
    )
    assert "For 1, it found none" in text_of(tmp_path / "r.html")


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
        ({"max_error": 0.1}, "need X and y"),
        ({"X": X, "y": Y, "max_error": 5}, "max_error"),
        ({"X": X, "y": Y, "tolerance": 1}, "takes no tolerance"),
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
