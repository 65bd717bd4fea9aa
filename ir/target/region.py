"""A region as a code generator sees it: its ops, its buffers, and the C function that it must define."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ir.core.elements import ElementsAttr, elements
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value
from ir.core.sizes import Size, certainly, named, names_in
from ir.core.types import F32, F64, HOST, UI8, IntegerType, ShapedType, TensorType, Type
from ir.support.errors import Error
from ir.support.lazy import Array, np
from ir.target.c_sizes import HELPERS, c_size
from ir.target.claims import Claims
from ir.target.compiled import Failure
from ir.target.device import Device, memory_name
from ir.target.first_fit import Lifetime
from ir.target.host import Cpu
from ir.target.layouts import ROW_MAJOR, LayoutMarker, marker_of, stored_form
from ir.target.marks import Mark, new_mark
from ir.target.patterns import Match, framed
from ir.target.scratch import BLOCK, SCRATCH, Packer, Scratch, Temporary

if TYPE_CHECKING:
    from onnx import ModelProto

Exporter = Callable[[Sequence[Op], Sequence[Value], Sequence[Value]], "ModelProto"]
"""Makes a model of ops, their inputs and their outputs."""
Role = Literal["input", "output", "constant", "scratch"]
_STEMS = {"input": "in", "output": "out", "constant": "constant"}
_VIEW = "mem.view"
"""What a reshape between two steps becomes."""


def c_type(element: Type) -> str:
    """The C type that stores an element. `f16` and `bf16` are stored as their bits, and `i1` as a byte."""
    if element in (F32, F64):
        return "float" if element == F32 else "double"
    is_signed = isinstance(element, IntegerType) and not element.is_unsigned
    return f"{'' if is_signed else 'u'}int{element.byte_size * 8}_t"


@dataclass(frozen=True)
class Buffer:
    """Dense, row-major memory that a region's function is given."""

    role: Role
    index: int
    """Its place among the parameters of its role."""
    type: ShapedType
    is_pointer: bool
    """If not, it is in memory that the host can't address, and passed as a base and an offset."""
    _temporary: Temporary | None = field(default=None, repr=False)

    @property
    def offset(self) -> int:
        """Bytes from the start of its parameter. Only scratch buffers have any."""
        return self._temporary.owner.offset_of(self._temporary) if self._temporary else 0

    @property
    def device(self) -> str:
        """Whose memory it is in: "npu:0", or "cpu:0" for the host's."""
        return self.type.device

    @property
    def name(self) -> str:
        """The C parameter that holds it."""
        if self.role == "scratch":
            return self._temporary.name if self._temporary else BLOCK
        return f"{_STEMS[self.role]}{self.index}"

    @property
    def c_offset(self) -> str:
        """A C expression for its bytes from `name`."""
        if self.is_pointer:
            return c_size(self.offset)
        return f"{self.name}_offset" + (f" + {c_size(self.offset)}" if self.offset != 0 else "")

    @property
    def c_argument(self) -> str:
        """C that passes it on: a typed pointer, or else `base, offset`."""
        address = self._temporary.owner.c_address(self._temporary, self.is_pointer) if self._temporary else None
        if not self.is_pointer:
            return address or f"{self.name}, {self.c_offset}"
        return f"({c_type(self.type.element)} *)({address or self.name})" if self.role == "scratch" else self.name

    @property
    def c_parameter(self) -> str:
        if not self.is_pointer:
            return f"void *{self.name}, size_t {self.name}_offset"
        return f"{'const ' if self.role in ('input', 'constant') else ''}{c_type(self.type.element)} *{self.name}"


@dataclass(frozen=True, eq=False)
class Step(Match):
    """A match inside a region."""

    region: Region

    @property
    def buffers(self) -> list[Buffer]:
        """Those of its inputs, then those of its results, each in its layout."""
        return [self.buffer(position) for position in range(len(self.layouts))]

    def buffer(self, position: int) -> Buffer:
        """One of `buffers`. The other constants are not stored."""
        value, layout = (*self.inputs, *self.root.results)[position], self.layouts[position]
        if layout != ROW_MAJOR and (known := value.constant) is not None:
            return self.region.constant(layout.pack(known))
        if layout != (marker.layout if (marker := marker_of(value)) else ROW_MAJOR) and value.users:
            raise Error(f"back end '{self.backend.name}' wants another layout in '{self.name}' than when it claimed it")
        return self.region.buffer(value)

    @property
    def c_arguments(self) -> str:
        return ", ".join(buffer.c_argument for buffer in self.buffers)


class Region:
    """What `Backend.codegen` is given. It takes the constants and scratch space that the generator asks for.

    Inputs must not be written. Buffers share memory only where their lifetimes are apart, and an input or an output
    is live in every step unless the back end says otherwise.
    """

    def __init__(
        self,
        body: Block,
        symbol: str,
        backend: Any,
        device: Device | None,
        machine: Cpu,
        threads: int,
        first_status: int,
        sizes: Sequence[str],
        pack: Packer,
        may_separate: bool,
        export: Exporter,
    ) -> None:
        self.block = body
        """A copy of the region's ops and constants, which the generator may change before it reads `ops`."""
        self.symbol = symbol
        """The function to define. Start any other global name with it."""
        self.backend = backend
        self.device = device
        self.machine = machine
        """The host's CPU."""
        self.threads = threads
        """How many of the host's threads the model may use."""
        self.inputs = tuple(body.arguments)
        self.sizes = tuple(sizes)
        """The names in its dimensions. The function takes their values as `int64_t`s, after the buffers."""
        self.kernels: ModuleOp | None = None
        """For a `KernelBackend`, what `build-kernels` made of the region."""
        self.kept = b""
        """When a module is loaded, what its `PythonFunction` kept at compile time."""
        self.failures: list[Failure] = []
        self.listings: dict[str, str | bytes] = {}
        """Text for people to read, by file suffix, such as ".ptx". `--save-stages` writes it out."""
        self._first_status, self._export = first_status, export
        self.constants: dict[ElementsAttr, int] = {}
        """Those that have been asked for, in order, each with its place."""
        self.keeps_state = False
        """Whether the code defines `SYMBOL_init` and `SYMBOL_deinit`. `c_function` sets it."""
        self.alignment = max(backend.alignment, device.alignment if device else 1)
        self._memory = memory_name(device)
        self._is_pointer = device is None or self._memory == HOST or device.pointer_arithmetic
        self._scratch = Scratch(
            max(self.alignment, machine.alignment), bool(sizes), pack, may_separate, backend.stepwise
        )
        self._lifetimes: dict[Value, Lifetime] = {}
        """Those that the generator has given for inputs and outputs."""
        self._declared: list[Buffer] | None = None

    def _make(self, role: Role, index: int, type: ShapedType, temporary: Temporary | None = None) -> Buffer:
        return Buffer(role, index, type.on(self._memory), self._is_pointer, temporary)

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self.block.terminator.operands

    @cached_property
    def ops(self) -> tuple[Op, ...]:
        """In order. Constants are not listed: see `Value.constant`. Nor are those that only rename a buffer."""
        ops = (op for op in self.block if op is not self.block.last and Trait.CONSTANT not in op.traits)
        return tuple(op for op in ops if not isinstance(op, LayoutMarker) and op.name != _VIEW)

    @cached_property
    def _buffers(self) -> dict[Value, Buffer]:
        return dict(zip((*self.inputs, *self.outputs), self._ports, strict=True))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The ops, grouped by the back end's patterns. An op that fits none is a step named after itself."""
        ordered = Claims(self.backend, self.device).steps(self.ops)
        return tuple(Step(each.name, each.ops, self.backend, self.device, self, asked=each.asked) for each in ordered)

    @cached_property
    def _times(self) -> dict[Op, int]:
        return {op: time for time, step in enumerate(self.steps) for op in framed(step)}

    def _lifetime(self, value: Value) -> Lifetime:
        views = [user.result for user in value.users if user.name == _VIEW]
        users = [user for each in (value, *views) for user in each.users]
        times = [self._times[op] for op in (value.owner, *users) if op in self._times and isinstance(op, Op)]
        return min(times, default=0), max(times, default=0)

    def buffer(self, value: Value, live: Lifetime | None = None) -> Buffer:
        """Where `value` is stored. One that passes between steps gets scratch space for just those steps.

        `live` is the first and the last step that use it, for code that doesn't follow `steps`. Give it when you first
        ask for the value.
        """
        value = stored_form(value)
        if value.producer and value.producer.name == _VIEW:
            return replace(self.buffer(value.producer.operands[0], live), type=value.shaped.on(self._memory))
        if live and value in self._buffers and self._buffers[value].role in ("input", "output"):
            self._lifetimes.setdefault(value, live)
        if value not in self._buffers:
            if value.block is not self.block:
                raise Error(f"back end '{self.backend.name}' asked for the buffer of a value from outside the region")
            known = value.constant
            if known is not None:
                self._buffers[value] = self.constant(known)
            else:
                label = _label(value.producer) if value.producer else BLOCK
                self._buffers[value] = self._take(value.shaped, live or self._lifetime(value), label)
        return self._buffers[value]

    def constant(self, array: Array) -> Buffer:
        """Store an array, such as repacked weights, where the region can read it. It goes over once, at load."""
        stored = elements(np.asarray(array))
        return self._make("constant", self.constants.setdefault(stored, len(self.constants)), stored.type)

    def scratch(self, size: int | ShapedType, live: Lifetime | None = None) -> Buffer:
        """Working space, of a type or a number of bytes, that holds nothing from one call to the next.

        `live` is the first and the last step that use it; by default, all. Buffers never live together share memory.
        """
        if not isinstance(size, ShapedType) and certainly(size < 0):
            raise Error(f"scratch space cannot have {size} bytes")
        type = (
            size if isinstance(size, ShapedType) else TensorType((size if isinstance(size, Size) else int(size),), UI8)
        )
        if foreign := names_in(*type.shape).difference(self.sizes):
            raise Error(f"scratch space cannot depend on '{min(foreign)}', which is not among the region's sizes")
        user = self.steps[live[0]].root if live and 0 <= live[0] < len(self.steps) else self.block.parent_op
        return self._take(type, live, (_label(user) if user else self.symbol) + SCRATCH)

    def _take(self, type: ShapedType, live: Lifetime | None, label: str) -> Buffer:
        if live is not None and live[0] > live[1]:
            raise Error(f"scratch space cannot be live from step {live[0]} to step {live[1]}")
        return self._make("scratch", 0, type, self._scratch.take(type.byte_size, live, label))

    @property
    def scratch_bytes(self) -> int:
        """The size of the block named `scratch`."""
        return self._scratch.block_bytes()

    @property
    def temporaries(self) -> Sequence[Temporary]:
        """The scratch buffers that are parameters of their own."""
        return self._scratch.separate

    def lifetimes(self) -> list[Lifetime]:
        """Of each input, output and temporary, in steps from 0 with no gaps. Empty if all are live together."""
        ports = (*self.inputs, *self.outputs)
        known = {value: self._lifetime(value) for value in ports} if self.backend.stepwise else {}
        lives = [*map((known | self._lifetimes).get, ports), *(each.live for each in self.temporaries)]
        ranks = {time: rank for rank, time in enumerate(sorted({time for live in lives if live for time in live}))}
        if len(ranks) < 2:
            return []
        end = len(ranks) - 1
        spans = [(ranks[live[0]], ranks[live[1]]) if live else (0, end) for live in lives]
        inputs, outputs = spans[: len(self.inputs)], spans[len(self.inputs) : len(ports)]
        return [*((0, last) for _, last in inputs), *((first, end) for first, _ in outputs), *spans[len(ports) :]]

    def to_onnx(self) -> ModelProto:
        """The region as a model, whose inputs and outputs have the names of their buffers. It holds the constants."""
        ops = [op for op in self.block if op is not self.block.last and Trait.CONSTANT not in op.traits]
        return self._export(ops, self.inputs, self.outputs)

    def mark(self, *ops: Op) -> Mark:
        """A C statement that gives the time from here on to `ops`. It is empty unless the model is being profiled."""
        return new_mark(self.symbol, ops)

    def failure(self, op: Op, message: str) -> int:
        """A status that the code, or a later `wait`, may return to stop the run with `message`, naming `op`'s node."""
        self.failures.append(Failure(self._first_status + len(self.failures), op.location.describe(), message))
        return self.failures[-1].status

    @property
    def _ports(self) -> list[Buffer]:
        return [
            *(self._make("input", at, value.shaped) for at, value in enumerate(self.inputs)),
            *(self._make("output", at, value.shaped) for at, value in enumerate(self.outputs)),
        ]

    @property
    def parameters(self) -> list[Buffer]:
        """The buffers that the function takes, in order, given what has been asked for so far."""
        scratch: list[tuple[int, Temporary | None]] = [(each.size, each) for each in self.temporaries]
        scratch += [(self.scratch_bytes, None)] if self.scratch_bytes != 0 else []
        return [
            *self._ports,
            *(self._make("constant", at, stored.type) for at, stored in enumerate(self.constants)),
            *(self._make("scratch", at, TensorType((size,), UI8), each) for at, (size, each) in enumerate(scratch)),
        ]

    def c_function(
        self, body: Iterable[str], init: Iterable[str] | None = None, deinit: Iterable[str] | None = None
    ) -> str:
        """The C definition of the region, from its statements. Each function ends by returning 0, for success.

        The statements see each buffer by its `name` and, on a device, the instance's `handle`. `init` runs once at
        load, with the constants, and may set `*state`; `body` and `deinit` then see `state`. Only `body` sees
        named sizes.
        """
        parts = [_statements(lines) for lines in (body, init or (), deinit or ())]
        parts[0] = self._scratch.relocate(parts[0])
        self.keeps_state = init is not None or deinit is not None
        self._declared = self.parameters
        buffers = [buffer.c_parameter for buffer in self._declared]
        constants = [buffer.c_parameter for buffer in self._declared if buffer.role == "constant"]
        sizes = [f"int64_t {c_size(named(name))}" for name in self.sizes]
        handle = ["void *handle"] if self.device else []
        helpers = [HELPERS] if sizes else []
        if not self.keeps_state:
            return "\n".join([*helpers, _c_definition(self.symbol, [*buffers, *sizes, *handle], parts[0])])
        return "\n".join(
            [
                *helpers,
                _c_definition(f"{self.symbol}_init", [*constants, "void **state", *handle], parts[1]),
                _c_definition(f"{self.symbol}_deinit", ["void *state", *handle], parts[2]),
                _c_definition(self.symbol, [*buffers, *sizes, "void *state", *handle], parts[0]),
            ]
        )

    def check_signature(self) -> None:
        """Refuse code whose parameters were fixed before the generator asked for more."""
        if self._declared is not None and len(self._declared) != len(self.parameters):
            raise Error(f"back end '{self.backend.name}' asked for a constant or scratch space after c_function")


def _label(op: Op) -> str:
    """A fused op's result is that of its last node."""
    location = op.location
    return location.names[-1] if location.names else f"line {location.position.line}" if location.position else op.name


def _statements(lines: Iterable[str]) -> list[str]:
    return [lines] if isinstance(lines, str) else list(lines)


def _c_definition(name: str, parameters: Sequence[str], statements: Sequence[str]) -> str:
    head = f"int32_t {name}({', '.join(parameters)})"
    if len(head) > 116:
        head = f"int32_t {name}(\n    " + ",\n    ".join(parameters) + ")"
    return f"{head} {{\n" + textwrap.indent("\n".join([*statements, "return 0;"]), "    ") + "\n}\n"
