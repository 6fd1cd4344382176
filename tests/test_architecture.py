"""The rules between packages that import-linter, which checks the layers, cannot."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skclue

ROOT = Path(skclue.__file__).parent
PACKAGES = sorted([*(f.parent for f in ROOT.glob("*/__init__.py")), *ROOT.glob("*.py")])
#: Named tuples spell their public methods so.
OF_NAMED_TUPLES = {"_replace", "_fields"}


def nodes_of(path):
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return [(f, node) for f in files for node in ast.walk(ast.parse(f.read_text()))]


@pytest.fixture(params=PACKAGES, ids=lambda path: path.name)
def package(request):
    return request.param


def test_no_package_reads_the_private_attributes_of_another(package):
    own, read = set(OF_NAMED_TUPLES), set()
    for _, node in nodes_of(package):
        match node:
            case ast.FunctionDef(name) | ast.AnnAssign(ast.Name(name)):
                own.add(name)
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                own.add(name)
            case ast.Attribute(ast.Name("self") | ast.Call(ast.Name("super"))):
                pass
            case ast.Attribute(_, name) if name[0] == "_" and name[-2:] != "__":
                read.add(name)
    assert read <= own


def test_packages_are_entered_by_their_front_doors(package):
    for file, node in nodes_of(package):
        if isinstance(node, ast.ImportFrom) and node.level:
            within = ".".join(file.relative_to(ROOT.parent).parent.parts)
            target = resolve_name("." * node.level + (node.module or ""), within)
            _, *parts = target.split(".")
            assert len(parts) < 2 or parts[0] == package.name, (file, target)


def test_functions_import_nothing_but_matplotlib(package):
    for file, function in nodes_of(package):
        if isinstance(function, ast.FunctionDef):
            for node in ast.walk(function):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    assert "matplotlib" in ast.unparse(node), file


@pytest.mark.parametrize("page", ["contributing.rst", "method.rst"])
def test_the_files_that_the_manual_names_exist(page):
    top = Path(__file__).parents[1]
    names = re.findall(
        r"``([\w/]+(?:\.py|/))``", (top / "docs" / page).read_text("utf-8")
    )
    assert names
    assert [n for n in names if not (top / n).exists() and not any(ROOT.rglob(n))] == []
