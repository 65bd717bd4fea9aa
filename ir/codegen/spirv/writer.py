"""One SPIR-V module with one function, in the making. Whatever an instruction defines is known by its number."""

from __future__ import annotations

import itertools
import struct

from ir.codegen.emitters import Emitters
from ir.codegen.gpu_kernels import INDEX_BITS
from ir.codegen.spirv import words
from ir.codegen.spirv.words import Capability, Code, Decoration, ExecutionMode, Glsl, StorageClass
from ir.core.facts import Trait
from ir.core.operation import Block, Value
from ir.core.types import BF16, F16, F32, I1, I32, INDEX, IntegerType, Type
from ir.support.errors import UnsupportedError

Instruction = list[int]
"""The opcode, and then the operands."""

_INTEGERS = {
    8: (Capability.Int8, Capability.StorageBuffer8BitAccess),
    16: (Capability.Int16, Capability.StorageBuffer16BitAccess),
    32: (),
    64: (Capability.Int64,),
}


def width_of(type: Type) -> int:
    """Of the integer that holds `type`. A half-width float is held as its bits."""
    if type in (INDEX, F16, BF16):
        return INDEX_BITS if type == INDEX else 16
    if isinstance(type, IntegerType) and type.width in (1, *_INTEGERS):
        return type.width
    raise UnsupportedError(f"type '{type}' has no form in SPIR-V")


def _string(text: str) -> tuple[int, ...]:
    count = len(text) // 4 + 1
    return struct.unpack(f"<{count}I", text.encode().ljust(4 * count, b"\0"))


class SpirvWriter:
    """Every integer type is declared unsigned: the instructions say how they read one."""

    def __init__(self, emitters: Emitters[SpirvWriter, int]) -> None:
        self.values: dict[Value, int] = {}
        self.coordinates: dict[tuple[type, str], int] = {}
        """What each kind of `gpu.Coordinate` gives, along each axis."""
        self.integer_widths: set[int] = set()
        self._emitters = emitters
        self._numbers = itertools.count(1)
        self._decorations: list[Instruction] = []
        self._globals: list[Instruction] = []
        self._body: list[Instruction] = []
        self._declared: dict[tuple[int, ...], int] = {}
        self._variables: list[int] = []
        self._glsl = self.number()
        self.start(self.number())

    def number(self) -> int:
        return next(self._numbers)

    # Types, constants and variables.

    def declare(self, code: Code, *operands: int) -> int:
        """A type. Equal ones are declared once."""
        if (code, *operands) not in self._declared:
            self._declared[code, *operands] = self.declare_distinct(code, *operands)
        return self._declared[code, *operands]

    def declare_distinct(self, code: Code, *operands: int) -> int:
        """A type that is to be decorated."""
        self._globals.append([code, number := self.number(), *operands])
        return number

    def type(self, type: Type) -> int:
        if type in (I1, F32):
            return self.declare(Code.TypeBool) if type == I1 else self.declare(Code.TypeFloat, 32)
        self.integer_widths.add(width_of(type))
        return self.declare(Code.TypeInt, width_of(type), 0)

    def constant(self, bits: int, type: Type = I32) -> int:
        key: tuple[int, ...]
        if type == I1:
            key = (Code.ConstantTrue if bits else Code.ConstantFalse, self.type(type))
        else:
            width = 32 if type == F32 else width_of(type)
            high, low = divmod(bits % (1 << width), 1 << 32)
            key = (Code.Constant, self.type(type), low, *[high] * (width == 64))
        if key not in self._declared:
            self._declared[key] = self.number()
            self._globals.append([*key[:2], self._declared[key], *key[2:]])
        return self._declared[key]

    def variable(self, type: int, storage: StorageClass) -> int:
        pointer = self.declare(Code.TypePointer, storage, type)
        self._globals.append([Code.Variable, pointer, number := self.number(), storage])
        self._variables.append(number)
        return number

    def block_of(self, members: list[int]) -> int:
        """The structure through which a shader sees the host's data. All members but the last have 4 bytes."""
        block = self.declare_distinct(Code.TypeStruct, *members)
        self.decorate(block, Decoration.Block)
        self._decorations += [[Code.MemberDecorate, block, n, Decoration.Offset, 4 * n] for n in range(len(members))]
        return block

    def decorate(self, target: int, decoration: Decoration, *operands: int) -> None:
        self._decorations.append([Code.Decorate, target, decoration, *operands])

    # The function's body.

    def emit(self, code: Code, *operands: int) -> Instruction:
        """More operands may be added to it later."""
        self._body.append([code, *operands])
        return self._body[-1]

    def compute(self, code: Code, type: Type | int, *operands: int) -> int:
        self.emit(code, type if isinstance(type, int) else self.type(type), number := self.number(), *operands)
        return number

    def call(self, function: Glsl, type: Type, *operands: int) -> int:
        return self.compute(Code.ExtInst, type, self._glsl, function, *operands)

    def exactly(self, result: int) -> int:
        """Forbid the driver to fuse or reorder the instruction that gives `result`."""
        self.decorate(result, Decoration.NoContraction)
        return result

    def start(self, label: int) -> None:
        self.label = label
        self.emit(Code.Label, label)

    def emit_block(self, block: Block) -> list[int]:
        """Emit a block whose arguments are in `values`, and give the operands of its terminator."""
        for op in block:
            if Trait.TERMINATOR in op.traits:
                return [self.values[operand] for operand in op.operands]
            if type(op) not in self._emitters:
                raise op.error("cannot be compiled: nothing translates it to SPIR-V")
            try:
                outcome = self._emitters[type(op)](self, op)
            except UnsupportedError as failure:
                raise op.error(f"cannot be compiled: {failure}") from None
            if outcome is not None:
                self.values[op.result] = outcome
        return []

    def finish(self, name: str, local_size: tuple[int, ...]) -> bytes:
        void, function = self.declare(Code.TypeVoid), self.number()
        signature = self.declare(Code.TypeFunction, void)
        optional = (capability for width in sorted(self.integer_widths) for capability in _INTEGERS[width])
        capabilities: list[int] = [Capability.Shader, Capability.SignedZeroInfNanPreserve, *optional]
        instructions: list[Instruction] = [
            *[[Code.Capability, each] for each in capabilities],
            [Code.ExtInstImport, self._glsl, *_string("GLSL.std.450")],
            [Code.MemoryModel, words.LOGICAL_ADDRESSING, words.GLSL450_MEMORY_MODEL],
            [Code.EntryPoint, words.GL_COMPUTE, function, *_string(name), *self._variables],
            [Code.ExecutionMode, function, ExecutionMode.LocalSize, *local_size],
            [Code.ExecutionMode, function, ExecutionMode.SignedZeroInfNanPreserve, 32],
            *self._decorations,
            *self._globals,
            [Code.Function, void, function, words.NO_CONTROL, signature],
            *self._body,
            [Code.Return],
            [Code.FunctionEnd],
        ]
        stream = [words.MAGIC, words.VERSION, 0, self.number(), 0]
        for code, *operands in instructions:
            stream += [len(operands) + 1 << 16 | code, *operands]
        return struct.pack(f"<{len(stream)}I", *stream)
