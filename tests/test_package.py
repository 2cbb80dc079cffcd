"""The package's layout, and the examples in its docstrings."""

import ast
import doctest
import inspect
import re
import tomllib
from pathlib import Path

import pytest

import idood

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# Each part may import only those before it.
FLOW = [
    *(
        "errors",
        "settings",
        "metrics",
        "atomic",
        "locks",
        "local_disk",
        "results",
        "reading",
        "analysis",
        "data",
        "training",
        "studies",
    ),
    *("bench", "theory", "scoring", "plots", "reports", "companion"),
    "examples",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_flow_one_way():
    order, training = FLOW, {"data", "training", "studies", "bench"}
    assert {path.parent.name for path in ROOT.glob("idood/*/__init__.py")} <= {*order, "cli"}
    for position, part in enumerate(order):
        for path in [*ROOT.glob(f"idood/{part}.py"), *ROOT.glob(f"idood/{part}/**/*.py")]:
            used = {
                (name[1:] or name)[0] if name[0] == "idood" else name[0] for name in imports(path)
            }
            assert not used & set(order[position + 1 :]), path
            banned = {"matplotlib"} if part in training else {"torch", *training}
            assert not used & (banned - {"data"} if part == "examples" else banned), path


def public_objects():
    report = type(idood.audit("diabetes130"))
    found = {name: getattr(idood, name) for name in idood.__all__ if name != "theory"}
    found |= {name: getattr(idood.theory, name) for name in idood.theory.__all__}
    found |= {name: getattr(idood.Task, name) for name in vars(idood.Task) if name[:5] == "from_"}
    comparison = type(idood.compare("diabetes130", by="method", baseline="erm"))
    exports = [name for name in dir(report) if name.startswith(("to_", "plot"))]
    found |= {f"comparison.{name}": getattr(comparison, name) for name in ("to_frame", "plot")}
    return found | {name: getattr(report, name) for name in exports}


@pytest.mark.parametrize(("name", "public"), public_objects().items())
def test_public_names_explain_themselves_with_an_example_that_runs(
    name, public, tmp_path, monkeypatch, real_data
):
    if name == "run_study":
        monkeypatch.setenv("IDOOD_DATA", str(real_data("diabetes130").parent))
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(public)
    if inspect.isfunction(public):
        arguments = set(inspect.signature(public).parameters) - {"self"}
        assert (
            set(re.findall(r"^    (\w+):", text.partition("Returns:")[0], re.MULTILINE))
            == arguments
        )
        assert "Returns:" in text
    example = doctest.DocTestParser().get_doctest(text, {"idood": idood}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_wheel_lists_every_package():
    found = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("idood/**/__init__.py")
    }
    assert found | {"idood.notebooks"} == set(PROJECT["tool"]["setuptools"]["packages"])
