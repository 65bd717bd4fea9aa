"""Writes a region's C function: a loop nest for each run of elementwise ops, and a call for each product."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files

from ir import api
from ir.backends.c.statements import Position, Statements, bare, c_index

_FLAGS = ("-O3", "-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off")
"""Integers wrap, and each float operation rounds once, as in the interpreter."""


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _runs(ops: Sequence[api.Op]) -> list[list[api.Op]]:
    """Neighbouring elementwise ops with one shape share a loop; any other op stands alone."""
    runs: list[list[api.Op]] = []
    for op in ops:
        last = runs[-1][-1] if runs else None
        are_elementwise = isinstance(op, api.Elementwise) and isinstance(last, api.Elementwise)
        if last and are_elementwise and op.result.shape == last.result.shape:
            runs[-1].append(op)
        else:
            runs.append([op])
    return runs


def _coalesced(shape: Sequence[int], operands: Sequence[Sequence[int]]) -> list[list[int]]:
    """The shapes, the result's first, with neighbouring axes joined where every operand treats them alike."""
    padded = [[1] * (len(shape) - len(each)) + list(each) for each in (shape, *operands)]
    joined: list[list[int]] = [[] for _ in padded]
    previous = None
    for sizes in zip(*padded, strict=True):
        if sizes[0] == 1:
            continue
        spread = [size == 1 for size in sizes]
        for axes, size in zip(joined, sizes, strict=True):
            axes.append(size * axes.pop() if spread == previous else size)
        previous = spread
    return joined


class Generator:
    def __init__(self, region: api.Region) -> None:
        self._region = region
        self._runs = _runs(region.ops)
        self._times = {op: time for time, run in enumerate(self._runs) for op in run}
        self._arrays: dict[api.Value, str] = {}
        self._op = region.ops[0]
        self._k = Statements(lambda message: region.failure(self._op, message))
        self._lanes = max(1, region.machine.vector_bytes // 4)
        self._panel_depth = 32 if region.machine.is_microcontroller else 256
        self._uses_products = False

    def source(self) -> api.CSource:
        for run in self._runs:
            self._op = run[0]
            shapes = " -> ".join(", ".join(map(_shape_text, side)) for side in (run[0].operands, run[-1].results))
            self._k.emit(f"/* {', '.join(op.name for op in run)}: {shapes} */")
            if isinstance(self._op, api.Elementwise):
                self._elementwise([op for op in run if isinstance(op, api.Elementwise)])
            elif isinstance(self._op, api.nn.MatMul) and self._is_plain(self._op):
                self._matmul(self._op)
            elif isinstance(self._op, api.nn.Conv) and self._is_plain(self._op) and len(self._op.window) <= 2:
                self._conv(self._op)
            else:
                assert isinstance(self._op, api.TensorOp)
                self._by_definition(self._op)
            self._k.emit("")
        function = self._region.c_function(self._k.lines)
        if not self._uses_products:
            return api.CSource(function, includes=["math.h"], libraries=["m"], flags=_FLAGS)
        # Libraries that are linked together share these by name, which is only right if they are the same code.
        machine = self._region.machine
        variant = zlib.crc32(repr((machine.cpu, machine.features)).encode())
        names = (f"#define {name} {name}_{variant:08x}\n" for name in ("graft_c_matmul", "graft_c_conv"))
        header = "".join(names) + _read("products.h") + "\n"
        sizes = [f"-DLANES={self._lanes}", f"-DDEPTH={self._panel_depth}"]
        products = api.CSource(header + _read("products.c"), includes=["string.h"], flags=["-O3", *sizes])
        return api.CSource(header + function, includes=["math.h"], libraries=["m"], flags=_FLAGS, needs=[products])

    @staticmethod
    def _is_plain(op: api.nn.MatMul | api.nn.Conv) -> bool:
        return not op.zero_point and all(value.element == api.types.F32 for value in op.operands)

    def _array(self, value: api.Value) -> str:
        """The C pointer to a value's elements. One that passes between runs is declared here, in scratch space."""
        if value not in self._arrays:
            producer, region = value.producer, self._region
            if producer is None or producer not in self._times or value in region.outputs:
                self._arrays[value] = region.buffer(value).name
            else:
                live = (self._times[producer], max(self._times[user] for user in value.users))
                name = self._arrays[value] = self._k.fresh(_stem(producer) + "_array")
                self._k.emit(f"{api.c_type(value.element)} *{name} = {region.scratch(value.shaped, live).c_argument};")
        return self._arrays[value]

    def _load(self, value: api.Value, shape: Sequence[int], position: Position) -> api.Lanes:
        if value.shaped.count == 1 and (known := value.constant) is not None:
            return self._k.constant(known.item(), value.element)
        offset = api.index.flatten(api.index.broadcast_position(position, shape), shape)
        return api.Lanes(self._k, f"{self._array(value)}[{c_index(offset)}]", value.element)

    def _elementwise(self, run: Sequence[api.Elementwise]) -> None:
        k, inside = self._k, set[object](run)
        operands = list(dict.fromkeys(value for op in run for value in op.operands if value.owner not in inside))
        extents, *joined = _coalesced(run[0].result.shape, [value.shape for value in operands])
        shapes = dict(zip(operands, joined, strict=True))
        stored = {op.result: self._array(op.result) for op in run if not inside.issuperset(op.result.users)}
        known: dict[api.Value, api.Lanes] = {}
        with k.loops(extents) as at:
            for self._op in run:
                arguments = [known.get(each) or self._load(each, shapes[each], at) for each in self._op.operands]
                result = self._op.result
                known[result] = k.cast(self._op.element(k, *arguments), result.element)
                if not inside.isdisjoint(result.users):
                    known[result] = k.named(known[result], _stem(self._op))
                if result in stored:
                    self._store(stored[result], extents, at, known[result])

    def _store(self, array: str, shape: Sequence[int], position: Position, element: api.Lanes) -> None:
        self._k.emit(f"{array}[{c_index(api.index.flatten(position, shape))}] = {bare(element.value)};")

    def _by_definition(self, op: api.TensorOp) -> None:
        """Plain loops, for the types and ranks that the tuned products leave out."""
        output, shape = self._array(op.result), op.result.shape
        readers: list[Callable[..., api.Lanes]] = [partial(self._load, value, value.shape) for value in op.operands]
        with self._k.loops(shape) as at:
            self._store(output, shape, at, op.compute(self._k, at, *readers))

    def _panel(self, depth: int) -> str:
        self._uses_products = True
        type = api.types.TensorType((min(depth, self._panel_depth), 2 * self._lanes), api.types.F32)
        return self._region.scratch(type, live=(self._times[self._op],) * 2).c_argument

    def _matmul(self, op: api.nn.MatMul) -> None:
        *batch, rows, columns = op.y.shape
        depth, shapes = op.a.shape[-1], [value.shape for value in (op.a, op.b, op.y)]
        if math.prod(op.b.shape[:-2]) == 1:
            batch, rows, shapes = [], rows * math.prod(batch), [(1, 1)] * 3
        arrays, panel = [self._array(value) for value in (op.a, op.b, op.y)], self._panel(depth)
        with self._k.loops(batch) as at:
            corner = (*at, api.index.ZERO, api.index.ZERO)
            starts = [api.index.flatten(api.index.broadcast_position(corner, shape), shape) for shape in shapes]
            offsets = (f" + {c_index(start)}" if start.terms else "" for start in starts)
            pointers = map(str.__add__, arrays, offsets)
            self._k.emit(f"graft_c_matmul({rows}, {depth}, {columns}, {', '.join(pointers)}, {panel});")

    def _conv(self, op: api.nn.Conv) -> None:
        def pair(values: Sequence[int], fill: int = 1) -> str:
            return f"{{{', '.join(map(str, (fill, *values)[-2:]))}}}"

        x, weights, y = (self._array(value) for value in (op.x, op.weights, op.y))
        bias = self._array(op.bias) if op.bias else "NULL"
        panel, shape = self._panel(math.prod(op.weights.shape[1:])), self._k.fresh("shape")
        for line in (
            f"static const struct graft_c_conv {shape} = {{",
            f"    .batch = {op.x.shape[0]}, .groups = {op.groups}, .channels = {op.x.shape[1]}, "
            f".outputs = {op.y.shape[1]},",
            f"    .in = {pair(op.x.shape[2:])}, .out = {pair(op.y.shape[2:])}, .window = {pair(op.window)},",
            f"    .stride = {pair(op.strides)}, .dilation = {pair(op.dilations)}, "
            f".pad = {pair(op.pads[: len(op.window)], 0)},",
            "};",
            f"graft_c_conv(&{shape}, {x}, {weights}, {bias}, {y}, {panel});",
        ):
            self._k.emit(line)


def _stem(op: api.Op) -> str:
    name = op.name.rpartition(".")[2]
    return name if name.isidentifier() and name.isascii() else "value"


def _shape_text(value: api.Value) -> str:
    return "x".join([*map(str, value.shape), str(value.element)])
