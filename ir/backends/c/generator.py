"""Writes a region's C function: a loop nest for each run of elementwise ops, and a call for each product."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files

from ir import api

_FLAGS = ("-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off")
"""Each float operation rounds once, as in the interpreter."""

_INCLUDES = ("math.h", "stdbool.h")

_RUN_PANELS = 64
_RUN_TAPS = 256
"""The most that a running sum of floats takes in, of a product's panels and of a depthwise convolution's taps."""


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


class RegionWriter:
    def __init__(self, region: api.Region) -> None:
        self._region = region
        self._runs = _runs(region.ops)
        steps = {op: number for number, op in enumerate(region.ops)}
        self._times = {op: steps[run[-1]] for run in self._runs for op in run}
        """The ops of a run all happen in its last step."""
        self._arrays: dict[api.Value, str] = {}
        self._op = region.ops[0]
        self._k = api.CKernelBuilder(region.machine, lambda message: region.failure(self._op, message))
        self._lines: list[str] = []
        self._lanes = max(1, region.machine.vector_bytes // 4)
        self._panel_depth = 32 if region.machine.is_microcontroller else 256
        self._uses_products = False

    def source(self) -> api.CSource:
        for run in self._runs:
            self._op = run[0]
            shapes = " -> ".join(", ".join(map(_shape_text, side)) for side in (run[0].operands, run[-1].results))
            self._lines.append(f"/* {', '.join(op.name for op in run)}: {shapes} */")
            if mark := self._region.mark(*run):
                self._lines.append(mark)
            if isinstance(self._op, api.Elementwise):
                self._elementwise([op for op in run if isinstance(op, api.Elementwise)])
            elif isinstance(self._op, api.nn.MatMul) and self._is_plain(self._op):
                self._matmul(self._op)
            elif isinstance(self._op, api.nn.Conv) and self._is_plain(self._op) and _has_fixed_plane(self._op):
                self._conv(self._op)
            else:
                assert isinstance(self._op, api.TensorOp)
                self._by_definition(self._op)
            self._lines += [*self._k.statements(), ""]
        function = self._region.c_function(self._lines)
        if not self._uses_products:
            return api.CSource(function, includes=_INCLUDES, libraries=["m"], flags=_FLAGS)
        # Libraries that are linked together share these by name, which is only right if they are the same code.
        machine = self._region.machine
        variant = zlib.crc32(repr((machine.cpu, machine.features, _read("products.c"))).encode())
        names = (f"#define {name} {name}_{variant:08x}\n" for name in ("graft_c_matmul", "graft_c_conv"))
        header = "".join(names) + _read("products.h") + "\n"
        sizes = [f"-DLANES={self._lanes}", f"-DDEPTH={self._panel_depth}"]
        products = api.CSource(header + _read("products.c"), includes=["string.h"], flags=["-O3", *sizes])
        return api.CSource(header + function, includes=_INCLUDES, libraries=["m"], flags=_FLAGS, needs=[products])

    @staticmethod
    def _is_plain(op: api.nn.MatMul | api.nn.Conv) -> bool:
        return not op.zero_point and all(value.element == api.types.F32 for value in op.operands)

    def _array(self, value: api.Value) -> str:
        """The C pointer to a value's elements. One that passes between runs is declared here, in scratch space."""
        if value not in self._arrays:
            producer, region = value.producer, self._region
            times = [self._times[op] for op in (producer, *value.users) if op and op in self._times]
            buffer = region.buffer(value, live=(min(times), max(times)))
            name = self._arrays[value] = f"array{len(self._arrays)}" if buffer.role == "scratch" else buffer.name
            if buffer.role == "scratch":
                self._lines.append(f"{api.c_type(value.element)} *{name} = {buffer.c_argument};")
        return self._arrays[value]

    def _load(self, value: api.Value, shape: Sequence[int], position: api.index.Position) -> api.Lanes:
        if value.shaped.count == 1 and (known := value.constant) is not None:
            return self._k.constant(known.item(), value.element)
        offset = api.index.flatten(api.index.broadcast_position(position, shape), shape)
        return self._k.array(self._array(value), value.element).load(offset)

    def _store(self, value: api.Value, shape: Sequence[int], position: api.index.Position, element: api.Lanes) -> None:
        self._k.array(self._array(value), value.element).store(api.index.flatten(position, shape), element)

    def _elementwise(self, run: Sequence[api.Elementwise]) -> None:
        k, inside = self._k, set[object](run)
        operands = list(dict.fromkeys(value for op in run for value in op.operands if value.owner not in inside))
        extents, *shapes = _coalesced(run[0].result.shape, [value.shape for value in operands])

        def body(at: api.index.Position) -> None:
            known = {value: self._load(value, shape, at) for value, shape in zip(operands, shapes, strict=True)}
            for self._op in run:
                result = self._op.result
                known[result] = k.cast(self._op.element(k, *map(known.get, self._op.operands)), result.element)
                if not inside.issuperset(result.users):
                    self._store(result, extents, at, known[result])

        k.each(extents, body)

    def _by_definition(self, op: api.TensorOp) -> None:
        """Plain loops, for the types and ranks that the tuned products leave out."""
        readers, shape = [partial(self._load, value, value.shape) for value in op.operands], op.result.shape
        self._k.each(shape, lambda at: self._store(op.result, shape, at, op.compute(self._k, at, *readers)))

    def _workspace(self, depth: int, sums: int, run: int) -> str:
        """A `struct graft_c_workspace` for `sums` sums of `depth` terms each."""

        def scratch(element: api.types.Type, *shape: int) -> str:
            live = (self._times[self._op],) * 2
            return self._region.scratch(api.types.TensorType(shape, element), live).c_argument

        self._uses_products = True
        lines = depth if api.certainly(depth <= self._panel_depth) else self._panel_depth
        panel = scratch(api.types.F32, lines, 2 * self._lanes)
        totals = "NULL" if api.certainly(depth <= run) else scratch(api.types.F64, sums)
        if totals != "NULL" and isinstance(depth, api.Size):
            totals = f"{api.c_size(depth)} > {run} ? {totals} : NULL"
        return f"(struct graft_c_workspace){{{panel}, {totals}, {run}}}"

    def _matmul(self, op: api.nn.MatMul) -> None:
        *batch, rows, columns = op.y.shape
        if math.prod(op.b.shape[:-2]) == 1:
            batch, rows = [], rows * math.prod(batch)
        depth, tensors = op.a.shape[-1], (op.a, op.b, op.y)
        pointers, loops = [self._array(value) for value in tensors], list[str]()
        for axis, size in enumerate(batch, -len(batch) - 2):
            if size != 1:
                counter = f"i{len(loops)}"
                loops.append(f"for (ptrdiff_t {counter} = 0; {counter} < {api.c_size(size)}; {counter}++)")
                for number, value in enumerate(tensors):
                    if value.shape[axis : axis + 1] == (size,):
                        pointers[number] += f" + {counter} * {api.c_size(math.prod(value.shape[axis + 1 :]))}"
        workspace = self._workspace(depth, rows * columns, _RUN_PANELS * self._panel_depth)
        call = f"graft_c_matmul({', '.join([*map(api.c_size, (rows, depth, columns)), *pointers])}, {workspace});"
        self._lines += ["    " * level + line for level, line in enumerate([*loops, call])]

    def _conv(self, op: api.nn.Conv) -> None:
        def pair(values: Sequence[int], fill: int = 1) -> str:
            return f"{{{', '.join(map(api.c_size, (fill, *values)[-2:]))}}}"

        x, weights, y = (self._array(value) for value in (op.x, op.weights, op.y))
        bias, shape = self._array(op.bias) if op.bias else "NULL", f"shape{self._times[op]}"
        run = _RUN_TAPS if op.x.shape[1] == op.y.shape[1] == op.groups else _RUN_PANELS * self._panel_depth
        workspace = self._workspace(math.prod(op.weights.shape[1:]), math.prod(op.y.shape[1:]) // op.groups, run)
        batch, channels, outputs = map(api.c_size, (*op.x.shape[:2], op.y.shape[1]))
        self._lines += [
            f"{'' if self._region.sizes else 'static '}const struct graft_c_conv {shape} = {{",
            f"    .batch = {batch}, .groups = {op.groups}, .channels = {channels}, .outputs = {outputs},",
            f"    .in = {pair(op.x.shape[2:])}, .out = {pair(op.y.shape[2:])}, .window = {pair(op.window)},",
            f"    .stride = {pair(op.strides)}, .dilation = {pair(op.dilations)}, "
            f".pad = {pair(op.pads[: len(op.window)], 0)},",
            "};",
            f"graft_c_conv(&{shape}, {x}, {weights}, {bias}, {y}, {workspace});",
        ]


def _has_fixed_plane(op: api.nn.Conv) -> bool:
    """Whether its filters have a known, positive size, in one or two dimensions."""
    return len(op.window) <= 2 and op.weights.shaped.is_static


def _shape_text(value: api.Value) -> str:
    """For a comment, which a dimension's name must not be able to end."""
    return "x".join([*map(api.c_size, value.shape), str(value.element)])
