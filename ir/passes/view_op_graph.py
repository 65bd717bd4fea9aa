"""The `view-op-graph` pass."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from ir.core.attributes import SymbolRefAttr
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value
from ir.core.symbols import lookup, symbol_name
from ir.rewrite.passes import Pass
from ir.support.files import write_atomically
from ir.support.location import short_name
from ir.target.compiled import backend_of
from ir.text.printer import Printer, PrintOptions

_HOST, _HOST_COLOUR = "llvm", "#e8e8e8"
_COLOURS = ("#a6cee3", "#fdbf6f", "#b2df8a", "#cab2d6", "#fb9a99", "#ffff99", "#8dd3c7", "#fccde5")


@dataclass(frozen=True)
class ViewOpGraph(Pass):
    """Print the ops and their data flow for Graphviz, on stderr, coloured by the back end that runs them."""

    name = "view-op-graph"

    file: str | None = field(default=None, metadata={"help": "Write the graph here instead"})
    max_label_len: int = field(default=40, metadata={"help": "Cut attributes and types to this many characters"})
    print_attrs: bool = field(default=True, metadata={"help": "Show each op's attributes"})
    print_result_types: bool = field(default=True, metadata={"help": "Show each op's result types"})
    print_data_flow_edges: bool = field(default=True, metadata={"help": "Join each value to its users"})
    print_control_flow_edges: bool = field(default=False, metadata={"help": "Join each op to the next"})

    def run(self, module: ModuleOp) -> None:
        self.run_nested(module)

    def run_nested(self, op: Op) -> None:
        graph = "\n".join(_Graph(self).lines(op)) + "\n"
        if self.file:
            write_atomically(self.file, graph)
        else:
            sys.stderr.write(graph)


def _label(*lines: str) -> str:
    printable = ("".join(character if character.isprintable() else "?" for character in line) for line in lines)
    return '"' + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"') for line in printable) + '"'


def _backend(op: Op) -> str | None:
    """The back end of a region, or of the region that an op calls."""
    callee = op.attributes.get("callee")
    function = lookup(op, callee.name) if isinstance(callee, SymbolRefAttr) else op
    return backend_of(function) if function else None


class _Graph:
    def __init__(self, options: ViewOpGraph) -> None:
        self._options = options
        self._printer = Printer(PrintOptions(elide_larger_than=16), {})
        self._names: dict[Op | Value, str] = {}
        self._edges: list[str] = []
        self._colours = {_HOST: _HOST_COLOUR}
        self._unused_colours = itertools.cycle(_COLOURS)

    def lines(self, root: Op) -> Iterator[str]:
        yield "digraph G {"
        yield '  node [shape=box, style="filled,rounded", fontname="Helvetica"];'
        yield from self._op(root, _HOST, "  ")
        yield from self._edges
        yield "  subgraph cluster_legend {"
        yield '    label="back ends";'
        for index, (backend, colour) in enumerate(self._colours.items()):
            yield f'    legend{index} [label={_label(backend)}, fillcolor="{colour}"];'
        yield "  }"
        yield "}"

    def _node(self, item: Op | Value) -> str:
        owner = (item.producer or item) if isinstance(item, Value) else item
        return self._names.setdefault(owner, f"v{len(self._names)}")

    def _cut(self, text: str) -> str:
        limit = self._options.max_label_len
        return text if len(text) <= limit else text[:limit] + "..."

    def _op(self, op: Op, backend: str, indent: str) -> Iterator[str]:
        backend = _backend(op) or backend
        if backend not in self._colours:
            self._colours[backend] = next(self._unused_colours)
        title = f"{op.name} @{name}" if (name := symbol_name(op)) else op.name
        lines = [title, *map(short_name, op.location.names[:1])]
        if self._options.print_result_types and op.results:
            lines.append(self._cut(self._printer.types(op.results)))
        if self._options.print_attrs:
            shown = sorted(op.attributes.keys() - {"sym_name"})
            lines += [f"{key} = {self._cut(self._printer.attribute(op.attributes[key]))}" for key in shown]
        node = f'{self._node(op)} [label={_label(*lines)}, fillcolor="{self._colours[backend]}"];'
        if self._options.print_data_flow_edges:
            self._edges += [f"  {self._node(operand)} -> {self._node(op)};" for operand in op.operands]
        if self._options.print_control_flow_edges and op.next:
            self._edges.append(f"  {self._node(op)} -> {self._node(op.next)} [style=dashed];")
        if not op.regions:
            yield indent + node
            return
        yield f"{indent}subgraph cluster_{self._node(op)} {{"
        yield f"{indent}  label={_label(title)};"
        yield f"{indent}  {node}"
        for region in op.regions:
            for block in region.blocks:
                yield from self._block(block, backend, indent + "  ")
        yield indent + "}"

    def _block(self, block: Block, backend: str, indent: str) -> Iterator[str]:
        for argument in block.arguments:
            label = _label(f"arg{argument.index}", self._cut(str(argument.type)))
            yield f'{indent}{self._node(argument)} [label={label}, shape=ellipse, fillcolor="white"];'
        for op in block:
            yield from self._op(op, backend, indent)
