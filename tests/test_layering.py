"""A package imports only from the rows above its own."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "ir"
ROWS = [
    ["support"],
    ["core"],
    ["text", "interp"],
    ["rewrite"],
    ["target"],
    ["dialects"],
    ["analysis", "kernels"],
    ["passes", "importers"],
    ["codegen"],
    ["runtime"],
    ["api"],
    ["backends"],
    ["driver"],
    ["onnx_backend"],
]
ROW_OF = {name: number for number, names in enumerate(ROWS) for name in names}


def imported_packages(source):
    """The packages of `ir` that some source imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("ir."))


def files_of(package):
    return [PACKAGE / f"{package}.py"] if (PACKAGE / f"{package}.py").exists() else (PACKAGE / package).rglob("*.py")


def test_every_package_has_a_row():
    found = {path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    assert found - {"__init__"} == set(ROW_OF)


def test_imports_are_found_wherever_they_stand():
    source = "import ir.core.types\ndef f():\n    from ir import api\n    from ir.passes.fuse import Fuse"
    assert sorted(imported_packages(source)) == ["api", "core", "passes"]


@pytest.mark.parametrize("package", ROW_OF)
def test_imports_come_from_rows_above(package):
    allowed = {"api"} if package == "backends" else {name for name in ROW_OF if ROW_OF[name] < ROW_OF[package]}
    faults = [
        f"{path.relative_to(PACKAGE)} imports ir.{name}"
        for path in files_of(package)
        for name in imported_packages(path.read_text())
        if name not in allowed | {package}
    ]
    assert faults == []
