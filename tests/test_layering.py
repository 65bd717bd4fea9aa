"""A package imports only from the rows above its own, no import is circular, and public modules list their names."""

import ast
import graphlib
import inspect
from pathlib import Path

import pytest

import ir

PACKAGE = Path(__file__).parent.parent / "ir"
ROWS = [
    ["support"],
    ["core"],
    ["text", "interp"],
    ["rewrite"],
    ["target"],
    ["dialects"],
    ["analysis", "kernels", "tiling", "exporters"],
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


def import_graph(sources):
    """From each module to those that it imports, in functions and for type checking too. `sources` is by file name."""
    modules = {name.removesuffix(".py").replace("/", ".").removesuffix(".__init__"): name for name in sources}
    graph = {module: set() for module in modules}
    for module, file in modules.items():
        for node in ast.walk(ast.parse(sources[file])):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = ".".join(filter(None, [*file.split("/")[: -node.level], node.module]))
                names = (f"{base}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in modules else base for name in names}
    # `ir` itself is imported first in any case, and loads its names only when they are used.
    return {module: imported - {"ir"} for module, imported in graph.items()}


def test_a_hidden_cycle_is_found():
    sources = {"p/a.py": "def f():\n    from . import b", "p/b.py": "if TYPE_CHECKING:\n    from p.a import f"}
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(sources)).prepare()


def test_no_import_is_circular():
    sources = {f"ir/{path.relative_to(PACKAGE)}": path.read_text() for path in PACKAGE.rglob("*.py")}
    tools = (PACKAGE.parent / "tools").rglob("*.py")
    sources |= {f"ir/{path.relative_to(PACKAGE.parent)}": path.read_text() for path in tools}
    order = list(graphlib.TopologicalSorter(import_graph(sources)).static_order())
    assert order.index("ir.core.operation") < order.index("ir.core.builder") < order.index("ir.driver.compiling")


def test_every_public_module_lists_its_names():
    offered = [getattr(ir.api, name) for name in ir.api.__all__]
    for module in (ir, ir.api, ir.onnx_backend, *filter(inspect.ismodule, offered)):
        assert module.__all__, module
        assert [name for name in module.__all__ if not hasattr(module, name)] == []


@pytest.mark.parametrize("name", ["codecs", "constraints", "index", "types"])
def test_a_public_module_lists_all_that_it_defines(name):
    module = getattr(ir.api, name)
    defined = (node for node in ast.parse(inspect.getsource(module)).body if hasattr(node, "name"))
    assert {node.name for node in defined if not node.name.startswith("_")} <= set(module.__all__)
