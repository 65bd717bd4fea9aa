"""The numbers of SPIR-V 1.5 that the translation uses, under the specification's names."""

from __future__ import annotations

from enum import IntEnum

MAGIC, VERSION = 0x07230203, 0x00010500

LOGICAL_ADDRESSING, GLSL450_MEMORY_MODEL = 0, 1
GL_COMPUTE = 5
WORKGROUP_SCOPE = 2
ACQUIRE_RELEASE, WORKGROUP_MEMORY = 0x8, 0x100
NO_CONTROL = 0


# fmt: off
class Code(IntEnum):
    """Each is `Op` and then its name."""

    ExtInstImport, ExtInst = 11, 12
    MemoryModel, EntryPoint, ExecutionMode, Capability = range(14, 18)
    TypeVoid, TypeBool, TypeInt, TypeFloat, TypeVector = range(19, 24)
    TypeArray, TypeRuntimeArray, TypeStruct = range(28, 31)
    TypePointer, TypeFunction = 32, 33
    ConstantTrue, ConstantFalse, Constant = range(41, 44)
    Function, FunctionEnd = 54, 56
    Variable, Load, Store, AccessChain = 59, 61, 62, 65
    Decorate, MemberDecorate = 71, 72
    CompositeExtract = 81
    ConvertFToU, ConvertFToS, ConvertSToF, ConvertUToF, UConvert, SConvert = range(109, 115)
    Bitcast = 124
    SNegate, FNegate, IAdd, FAdd, ISub, FSub, IMul, FMul, UDiv, SDiv, FDiv = range(126, 137)
    UMod = 137
    LogicalNotEqual, LogicalOr, LogicalAnd = range(165, 168)
    Select, IEqual, INotEqual = range(169, 172)
    UGreaterThan, SGreaterThan, UGreaterThanEqual, SGreaterThanEqual = range(172, 176)
    ULessThan, SLessThan, ULessThanEqual, SLessThanEqual = range(176, 180)
    FOrdEqual, FUnordEqual, FOrdNotEqual, FUnordNotEqual = range(180, 184)
    FOrdLessThan, FUnordLessThan, FOrdGreaterThan, FUnordGreaterThan = range(184, 188)
    FOrdLessThanEqual, FUnordLessThanEqual, FOrdGreaterThanEqual, FUnordGreaterThanEqual = range(188, 192)
    ShiftRightLogical, ShiftRightArithmetic, ShiftLeftLogical, BitwiseOr, BitwiseXor, BitwiseAnd = range(194, 200)
    ControlBarrier = 224
    Phi, LoopMerge, SelectionMerge, Label, Branch, BranchConditional = range(245, 251)
    Return = 253


class Glsl(IntEnum):
    """Instructions of the set `GLSL.std.450`."""

    RoundEven, Trunc, FAbs, SAbs = range(2, 6)
    Floor, Ceil, Sqrt, Fma = 8, 9, 31, 50
    UMin, SMin, UMax, SMax = 38, 39, 41, 42


class Capability(IntEnum):
    Shader, Int64, Int16, Int8 = 1, 11, 22, 39
    StorageBuffer16BitAccess, StorageBuffer8BitAccess, SignedZeroInfNanPreserve = 4433, 4448, 4466


class ExecutionMode(IntEnum):
    LocalSize, SignedZeroInfNanPreserve = 17, 4461


class StorageClass(IntEnum):
    Input, Workgroup, PushConstant, StorageBuffer = 1, 4, 9, 12


class Decoration(IntEnum):
    Block, ArrayStride, BuiltIn, NonWritable = 2, 6, 11, 24
    Binding, DescriptorSet, Offset, NoContraction = 33, 34, 35, 42


class BuiltIn(IntEnum):
    NumWorkgroups, WorkgroupId, LocalInvocationId = 24, 26, 27
# fmt: on
