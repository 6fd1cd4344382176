"""No public name changes by accident. A line that goes needs its upgrade step."""

import dataclasses
import inspect
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import skclue
import skclue.plot

PINNED = Path(__file__).with_name("public_interface.txt")
MODULES = [
    skclue,
    skclue.datasets,
    skclue.inspection,
    skclue.metrics,
    skclue.pipeline,
    skclue.plot,
]


def describe_call(name, function):
    """Yield a line per parameter, so that adding one changes no other line."""
    yield name
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        place = position if p.kind is p.POSITIONAL_OR_KEYWORD else "keyword"
        default = "" if p.default is p.empty else f"={p.default!r}"
        if p.name != "self":
            yield f"{name}({place}: {p.name}{default})"


def describe(name, item):
    if dataclasses.is_dataclass(item):
        yield name
        yield from (
            f"{name}.{f.name}" for f in dataclasses.fields(item) if f.name[0] != "_"
        )
    elif callable(item):
        yield from describe_call(name, item)
    if inspect.isclass(item):
        ours = {
            key
            for base in item.__mro__
            if "skclue" in base.__module__
            for key in vars(base)
        }
        for key in sorted(
            key for key in ours if key[0] != "_" and not key.endswith("_request")
        ):
            member = getattr(item, key)
            is_method = inspect.isfunction(member)
            yield from (
                describe_call(f"{name}.{key}", member)
                if is_method
                else [f"{name}.{key}"]
            )


def interface():
    return [
        line
        for module in MODULES
        for name in module.__all__
        for line in describe(
            f"{module.__name__}.{name}".removeprefix("skclue."), getattr(module, name)
        )
    ]


def test_the_public_interface_is_the_pinned_one():
    assert interface() == PINNED.read_text().splitlines()


def test_whatever_a_public_module_exports_is_in_the_manual():
    api = (Path(__file__).parents[1] / "docs" / "api.rst").read_text("utf-8")
    shown = {
        *(f"skclue.{name}" for name in re.findall(r":: skclue\.([\w.]+)", api)),
        "skclue.pipeline",
    }
    for _, name, _ in pkgutil.iter_modules(skclue.__path__):
        if name[0] != "_" and f"skclue.{name}" not in shown:
            assert {*import_module(f"skclue.{name}").__all__} <= {*skclue.__all__}
    assert {f"skclue.{name}" for name in skclue.__all__} <= shown


@pytest.mark.slow
def test_matplotlib_loads_only_with_the_plots():
    program = "import sys, skclue; assert 'matplotlib' not in sys.modules; skclue.plot"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert not hasattr(skclue, "plots")
