import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

from skclue import CLUESummariser, write_report

from .helpers import (
    HOSTILE,
    customers,
    hostile_customers,
    quick_classifier,
    quick_explainer,
    with_params,
)

X, Y = customers(400)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def hostile():
    table, y = hostile_customers()
    return (
        quick_explainer(quick_classifier(n_steps=300)).fit(table, y).explain(table[:60])
    )


def text_of(path):
    return " ".join(re.sub(r"<[^>]*>", "", path.read_text("utf-8")).split())


def test_the_page_has_the_explanations_figures(sparse, tmp_path):
    e, path = sparse.explain(X[:80]), tmp_path / "report.html"
    summary = CLUESummariser(random_state=0).fit(e).summarise(e)
    write_report(path, e, summary)
    text, before = text_of(path), e.uncertainty_before
    assert f"{np.mean(e.status == 'explained'):.0%} have a change" in text
    removed = 1 - e.uncertainty_after.total.sum() / before.total.sum()
    assert f"{removed:.0%} less uncertainty" in text
    assert (
        f"{np.sum(before.epistemic**2) / np.sum(before.total**2):.0%} is unfamiliarity"
        in text
    )
    assert re.search(f"1\\. Surer with \\w+ {summary.changes()['feature'][0]}", text)
    assert re.findall(r"Row (\d+),", text) == list(
        map(str, np.argsort(-before.total)[:10])
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_the_size_does_not_grow_with_the_rows(dense, tmp_path):
    e = dense.explain(X)
    write_report(tmp_path / "report.html", e[np.arange(30_000) % 400])
    assert "30,000 rows examined" in text_of(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 100_000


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


def test_bad_arguments_are_refused(hostile, tmp_path):
    with pytest.raises(TypeError, match="result of explain"):
        write_report(tmp_path / "r.html", hostile.delta)
    with pytest.raises(ValueError, match="no rows"):
        write_report(tmp_path / "r.html", hostile[:0])
    with pytest.raises(
        FileNotFoundError, match=r"folder of .*nowhere.* does not exist"
    ):
        write_report(tmp_path / "nowhere" / "r.html", hostile)


def test_users_text_is_escaped_and_nothing_is_fetched(hostile, tmp_path):
    write_report(tmp_path / "report.html", hostile)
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
    scripts: page.scripts.length, bars: page.querySelector(".histogram").offsetHeight,
  }));
}</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1200])
def test_the_report_in_a_browser(hostile, tmp_path, width):
    write_report(tmp_path / "report.html", hostile)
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
    assert seen["bars"] > 50
    assert HOSTILE in seen["text"]
