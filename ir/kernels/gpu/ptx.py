"""Prints kernels as LLVM IR, and has LLVM's NVPTX target turn that into PTX. Each buffer is one pointer."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Mapping, Sequence

from ir.core.types import F32, IntegerType, Type
from ir.kernels.gpu.kernel import (
    SHARED_ALIGNMENT,
    Address,
    Assign,
    Barrier,
    Body,
    Branch,
    Kernel,
    Load,
    Loop,
    Register,
    Scalar,
    Statement,
    Store,
)

ARCHITECTURES = tuple(f"sm_{number}" for number in (60, 61, 70, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121))

_TRIPLE = "nvptx64-nvidia-cuda"
_ORDERS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}
_INTRINSICS = {
    "thread": "nvvm.read.ptx.sreg.tid.x", "group": "nvvm.read.ptx.sreg.ctaid.x", "fma": "fma.f32", "abs": "fabs.f32",
    "ceil": "ceil.f32", "floor": "floor.f32", "round": "roundeven.f32", "trunc": "trunc.f32", "sqrt": "sqrt.f32",
}  # fmt: skip


def to_ptx(kernels: Mapping[Kernel, str], architecture: str) -> str:
    """One module, from kernels and their names. The driver compiles it for `architecture` or any later one."""
    assert architecture in ARCHITECTURES  # LLVM ends the process on some names.
    from llvmlite import binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=architecture, opt=2)
    printer = _Printer()
    for kernel, name in kernels.items():
        printer.kernel(kernel, name)
    header = [f'target triple = "{_TRIPLE}"', f'target datalayout = "{machine.target_data}"']
    module = llvm.parse_assembly("\n".join([*header, *printer.declarations, *printer.lines]))
    module.verify()
    ptx: str = machine.emit_assembly(module)
    return ptx


def _type(type: Type) -> str:
    return f"i{type.width}" if isinstance(type, IntegerType) else "float"


def _is_signed(type: Type) -> bool:
    return isinstance(type, IntegerType) and not type.is_unsigned


def _value(value: Scalar) -> str:
    if isinstance(value, Register):
        return f"%r{value.number}"
    if value.type == F32:
        (number,) = struct.unpack("f", struct.pack("I", int(value.bits, 16)))
        return f"0x{struct.pack('>d', number).hex()}"
    return str(int(value.bits, 16))


def _typed(value: Scalar) -> str:
    return f"{_type(value.type)} {_value(value)}"


def _conversion(source: Type, target: Type) -> str:
    if not isinstance(source, IntegerType):
        return "fptosi" if _is_signed(target) else "fptoui"
    if not isinstance(target, IntegerType):
        return "sitofp" if _is_signed(source) else "uitofp"
    if source.width >= target.width:
        return "trunc" if source.width > target.width else "bitcast"
    return "sext" if _is_signed(source) else "zext"


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._serials = itertools.count()
        self._kernel = self._block = ""

    def kernel(self, kernel: Kernel, name: str) -> None:
        self._kernel = name
        for memory in kernel.shared:
            array = f"[{memory.size} x {_type(memory.element)}] undef, align {SHARED_ALIGNMENT}"
            self.lines.append(f"@{name}_{memory.name} = internal addrspace(3) global {array}")
        parameters = ", ".join(
            f"ptr addrspace(1) noalias {'readonly ' * (memory.space == 'input')}%{memory.name}"
            for memory in kernel.parameters
        )
        # With these bounds, ptxas may take as many registers as one work-group can have before it spills.
        bounds = f'"nvvm.maxntid"="{kernel.threads}" "nvvm.minctasm"="1"'
        self.lines.append(f"define ptx_kernel void @{name}({parameters}) {bounds} {{")
        self._start("entry")
        self._statements(kernel.statements)
        self.lines.append("ret void\n}")

    def _start(self, block: str) -> None:
        self._block = block
        self.lines.append(f"{block}:")

    def _temporary(self, instruction: str) -> str:
        name = f"%t{next(self._serials)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _call(self, intrinsic: str, result: str, types: Sequence[str], arguments: Sequence[str]) -> str:
        self.declarations[f"declare {result} @llvm.{intrinsic}({', '.join(types)})"] = None
        return f"call {result} @llvm.{intrinsic}({', '.join(arguments)})"

    def _pointer(self, address: Address) -> str:
        memory = address.memory
        kind, name = (
            ("ptr addrspace(3)", f"@{self._kernel}_") if memory.space == "shared" else ("ptr addrspace(1)", "%")
        )
        step = f"getelementptr {_type(memory.element)}, {kind}"
        # The constant comes last, where it folds into the instruction and shows which accesses are neighbours.
        base = self._temporary(f"{step} {name}{memory.name}, {_typed(address.base)}")
        return f"{kind} {self._temporary(f'{step} {base}, i32 {address.offset}')}, align {address.alignment}"

    def _instruction(self, statement: Assign) -> str:
        primitive, operands, result = statement.primitive, statement.operands, _type(statement.result.type)
        typed = list(map(_typed, operands))
        if primitive in _INTRINSICS:
            return self._call(_INTRINSICS[primitive], result, [_type(operand.type) for operand in operands], typed)
        source = operands[0].type
        match primitive:
            case "select":
                return f"select {', '.join(typed)}"
            case "convert":
                return f"{_conversion(source, statement.result.type)} {typed[0]} to {result}"
            case "bitcast":
                return f"bitcast {typed[0]} to {result}"
            case "from_half":
                return f"fpext half {self._temporary(f'bitcast {typed[0]} to half')} to float"
            case "to_half":
                return f"bitcast half {self._temporary(f'fptrunc {typed[0]} to half')} to i16"
        sign = "s" if _is_signed(source) else "u"
        if source == F32:
            opcode = f"fcmp {_ORDERS[primitive]}" if primitive in _ORDERS else f"f{primitive}"
        elif primitive in _ORDERS:
            opcode = f"icmp {primitive if primitive in ('eq', 'ne') else sign + primitive}"
        else:
            shift = "ashr" if _is_signed(source) else "lshr"
            opcode = {"div": f"{sign}div", "rem": f"{sign}rem", "shr": shift}.get(primitive, primitive)
        return f"{opcode} {typed[0]}, {_value(operands[1])}"

    def _phis(self, results: Sequence[Register], *sources: tuple[str, Sequence[Scalar]]) -> None:
        for number, result in enumerate(results):
            incoming = ", ".join(f"[{_value(values[number])}, %{block}]" for block, values in sources)
            self.lines.append(f"{_value(result)} = phi {_type(result.type)} {incoming}")

    def _body(self, body: Body, following: str) -> tuple[str, Sequence[Scalar]]:
        self._statements(body.statements)
        self.lines.append(f"br label %{following}")
        return self._block, body.yields

    def _statements(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            match statement:
                case Assign(result):
                    self.lines.append(f"{_value(result)} = {self._instruction(statement)}")
                case Load(result, address):
                    self.lines.append(f"{_value(result)} = load {_type(result.type)}, {self._pointer(address)}")
                case Store(address, value):
                    self.lines.append(f"store {_typed(value)}, {self._pointer(address)}")
                case Barrier():
                    self.lines.append(self._call("nvvm.barrier.cta.sync.aligned.all", "void", ["i32"], ["i32 0"]))
                case Loop():
                    self._loop(statement)
                case Branch():
                    self._branch(statement)

    def _loop(self, loop: Loop) -> None:
        name, before, counter = f"loop{next(self._serials)}", self._block, _value(loop.counter)
        self.lines.append(f"br label %{name}")
        self._start(name)
        self.lines.append(f"{counter} = phi i32 [0, %{before}], [{counter}.next, %{name}.latch]")
        self._phis(loop.carried, (before, loop.initial), (f"{name}.latch", loop.body.yields))
        self._body(loop.body, f"{name}.latch")
        self._start(f"{name}.latch")
        self.lines.append(f"{counter}.next = add i32 {counter}, 1")
        again = self._temporary(f"icmp ult i32 {counter}.next, {loop.trips}")
        self.lines.append(f"br i1 {again}, label %{name}, label %{name}.end")
        self._start(f"{name}.end")
        self._phis(loop.results, (f"{name}.latch", loop.body.yields))

    def _branch(self, branch: Branch) -> None:
        name, sides = f"if{next(self._serials)}", []
        self.lines.append(f"br {_typed(branch.condition)}, label %{name}.then, label %{name}.else")
        for side, body in (("then", branch.then), ("else", branch.otherwise)):
            self._start(f"{name}.{side}")
            sides.append(self._body(body, f"{name}.end"))
        self._start(f"{name}.end")
        self._phis(branch.results, *sides)
