"""Kernels, and the ops that only their threads run."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ir.core import codecs
from ir.core.attributes import UNIT, Attribute, IntegerAttr, OpaqueAttr, StringAttr
from ir.core.constraints import INDEX_TYPE
from ir.core.dialect import Dialect
from ir.core.facts import Trait
from ir.core.fields import attribute, operands, optional_attribute, region, result
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, Value
from ir.core.symbols import symbol_name
from ir.core.types import I32, INDEX, FunctionType, MemRefType, Type
from ir.dialects.func import FUNCTION_TYPE, check_parameters, check_return

dialect = Dialect("gpu", "Kernels for GPUs, and their launches.", upstream=True)

CONTAINER = "gpu.container_module"
"""A unit attribute of the module that holds kernels and their launches."""
KERNEL = "gpu.kernel"
WORKGROUP_ATTRIBUTIONS = "workgroup_attributions"
_RESIDENT_GROUPS = "nvvm.minctasm"

WORKGROUP = OpaqueAttr("#gpu.address_space<workgroup>")
"""The memory space of an array that the threads of a work-group share."""

_AXES = {f"#gpu<dim {axis}>": axis for axis in "xyz"}
_AXIS: codecs.Codec[str] = codecs.Codec(
    "one of " + ", ".join(_AXES),
    lambda stored: isinstance(stored, OpaqueAttr) and " ".join(stored.text.split()) in _AXES,
    lambda stored: _AXES[" ".join(stored.text.split())],
    lambda axis: OpaqueAttr(f"#gpu<dim {axis}>"),
)
_SIZES = codecs.dense_array(I32)


@dialect.op("module", syntax="gpu_module", traits=[*ModuleOp.traits, Trait.SYMBOL])
class Module(Op):
    """Kernels that are translated and loaded together."""

    sym_name = attribute(str)
    targets = optional_attribute(codecs.ANY_ATTRIBUTE)
    offloading_handler = optional_attribute(codecs.ANY_ATTRIBUTE, key="offloadingHandler")
    body = region()

    @staticmethod
    def create(name: str) -> Module:
        return Module((), (), {"sym_name": StringAttr(name)}, [Region([Block()])])

    @property
    def block(self) -> Block:
        return self.body.block

    @property
    def kernels(self) -> list[Func]:
        return [op for op in self.block if isinstance(op, Func) and op.is_kernel]


@dialect.op("func", syntax="gpu_function", traits=[Trait.ISOLATED, Trait.SYMBOL])
class Func(Op):
    """A function that every thread of a launch runs, if it has the attribute `gpu.kernel`.

    Its block takes the parameters, and then the `workgroup_attributions` arrays that each work-group shares.
    """

    function_type = attribute(FUNCTION_TYPE)
    known_block_size = optional_attribute(_SIZES)
    known_grid_size = optional_attribute(_SIZES)
    body = region(single_block=False)

    @staticmethod
    def create(name: str, block: Block, shared: int, threads: int) -> Func:
        """A detached kernel for work-groups of `threads`. The last `shared` arguments of `block` are their arrays."""
        attributes: dict[str, Attribute] = {"sym_name": StringAttr(name), KERNEL: UNIT}
        kernel = Func((), (), attributes | {WORKGROUP_ATTRIBUTIONS: IntegerAttr(shared)}, [Region([block])])
        parameters = block.arguments[: len(block.arguments) - shared]
        kernel.function_type = FunctionType(tuple(value.type for value in parameters), ())
        kernel.known_block_size = (threads, 1, 1)
        return kernel

    @property
    def sym_name(self) -> str:
        """Upstream keeps it outside this op's properties, so it is no field."""
        return symbol_name(self) or ""

    @sym_name.setter
    def sym_name(self, name: str) -> None:
        self.attributes["sym_name"] = StringAttr(name)

    @property
    def is_kernel(self) -> bool:
        return KERNEL in self.attributes

    @property
    def block(self) -> Block:
        return self.body.block

    @property
    def threads(self) -> int | None:
        """Of each work-group, if the kernel is made for one size."""
        return math.prod(self.known_block_size) if self.known_block_size else None

    @property
    def resident_groups(self) -> int:
        """How many work-groups a multiprocessor must have registers for. A hint, which only PTX can pass on."""
        given = self.attributes.get(_RESIDENT_GROUPS)
        return given.value if isinstance(given, IntegerAttr) and 1 <= given.value <= 32 else 1

    @resident_groups.setter
    def resident_groups(self, count: int) -> None:
        self.attributes[_RESIDENT_GROUPS] = IntegerAttr(count, I32)

    @property
    def parameters(self) -> Sequence[Value]:
        return self.block.arguments[: len(self.function_type.inputs)]

    @property
    def shared(self) -> Sequence[Value]:
        count = self.attributes.get(WORKGROUP_ATTRIBUTIONS)
        return self.block.arguments[len(self.parameters) :][: count.value if isinstance(count, IntegerAttr) else 0]

    def verify(self) -> None:
        type = self.function_type
        if symbol_name(self) is None:
            raise self.error("requires attribute 'sym_name'")
        check_parameters(self, self.parameters, type)
        if self.is_kernel and type.results:
            raise self.error("is a kernel, so it cannot have results")
        for value in self.block.arguments[len(type.inputs) :]:
            if not isinstance(value.type, MemRefType):
                raise self.error(f"expects memrefs after its parameters, but got '{value.type}'")
        if any(sizes is not None and len(sizes) != 3 for sizes in (self.known_block_size, self.known_grid_size)):
            raise self.error("expects a known size to have three entries")


@dialect.op("return", syntax="return", traits=[Trait.TERMINATOR])
class Return(Op):
    """End a `gpu.func`."""

    values = operands()

    def verify(self) -> None:
        check_return(self, Func)


class Coordinate(Op):
    """An index along the axis `dimension` of a launch."""

    traits = frozenset([Trait.PURE])

    dimension = attribute(_AXIS)
    upper_bound = optional_attribute(codecs.raw(IntegerAttr, "an index"))
    output = result(INDEX_TYPE)

    def infer(self) -> Type:
        return INDEX


@dialect.op("thread_id", syntax="gpu_index")
class ThreadId(Coordinate):
    """The thread's place in its work-group."""


@dialect.op("block_id", syntax="gpu_index")
class BlockId(Coordinate):
    """The work-group's place in the launch."""


@dialect.op("block_dim", syntax="gpu_index")
class BlockDim(Coordinate):
    """The size of a work-group."""


@dialect.op("grid_dim", syntax="gpu_index")
class GridDim(Coordinate):
    """The number of work-groups."""


@dialect.op("barrier", syntax="return")
class Barrier(Op):
    """Wait for every thread of the work-group, and see what they wrote to the arrays that they share."""
