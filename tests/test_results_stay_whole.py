"""Results, and the files made of them, cannot be mixed up or spoilt."""

import errno
import os
import pickle
import stat
from pathlib import Path

import pytest

from skclue import CLUESummariser, inspection, write_report

from .helpers import customers, quick_sensitivity

X, Y = customers()
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and FIFOs")


@pytest.fixture(scope="module")
def explanation(sparse):
    return sparse.explain(X[:30])


def test_another_tables_summary_or_summariser_is_refused(explanation, tmp_path):
    others = [X.add_prefix("other "), X.assign(income=2 * X["income"])]
    renamed, rescaled = (quick_sensitivity().fit(t, Y).explain(t[:30]) for t in others)
    with pytest.raises(ValueError, match="unseen at fit time"):
        CLUESummariser().fit(renamed).summarise(explanation)
    for other in (renamed, rescaled):
        summary = CLUESummariser().fit(other).summarise(other)
        with pytest.raises(ValueError, match="another table's explanation"):
            write_report(tmp_path / "report.html", explanation, summary)


@pytest.mark.parametrize("name", ["original", "counterfactuals", "data"])
def test_changing_a_results_table_changes_nothing_else(sparse, name):
    make = inspection.attribute if name == "data" else type(sparse).explain
    result, expected = make(sparse, X[:3]), str(make(sparse, X[:3])[0])
    getattr(result, name).insert(0, "note", "look")
    getattr(result, name)["debt"] = 0.0
    assert str(result[0]) == str(pickle.loads(pickle.dumps(result))[0]) == expected


@posix
def test_a_private_report_is_never_readable(explanation, tmp_path, monkeypatch):
    (path := tmp_path / "report.html").touch(0o600)
    modes, write_text = [], Path.write_text

    def watch(self, *args, **kwargs):
        write_text(self, *args, **kwargs)
        modes.append(stat.S_IMODE(self.stat().st_mode))

    monkeypatch.setattr(Path, "write_text", watch)
    write_report(path, explanation)
    assert [*modes, stat.S_IMODE(path.stat().st_mode)] == [0o600, 0o600]


@posix
def test_only_a_regular_file_is_replaced(explanation, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(OSError, match="pipe' is not a regular file"):
        write_report(path, explanation)
    assert path.is_fifo()


def test_a_read_only_folder_names_the_users_path(explanation, tmp_path, monkeypatch):
    def refuse(self, *_, **__):  # A mode would not stop root.
        raise PermissionError(errno.EACCES, "Permission denied", str(self))

    for name in ("touch", "write_text"):
        monkeypatch.setattr(Path, name, refuse)
    with pytest.raises(PermissionError, match=r"report\.html'$"):
        write_report(tmp_path / "report.html", explanation)
