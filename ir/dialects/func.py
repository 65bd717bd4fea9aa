"""Functions, calls and returns, as in MLIR's `func` dialect."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

from ir.core import codecs
from ir.core.attributes import ArrayAttr, Attribute, DictAttr, StringAttr, TypeAttr
from ir.core.dialect import Dialect
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operands, optional_attribute, region, results
from ir.core.module import ModuleOp
from ir.core.operation import Block, Executor, Op, Region, Value
from ir.core.symbols import lookup
from ir.core.types import FunctionType, Type, join_types
from ir.support.location import UNKNOWN, Location

dialect = Dialect("func", "Functions, calls and returns.", upstream=True)

FUNCTION_TYPE: codecs.Codec[FunctionType] = codecs.Codec(
    "a function type", lambda stored: isinstance(stored, TypeAttr) and isinstance(stored.value, FunctionType)
)
_DICTIONARIES = codecs.list_of(codecs.raw(DictAttr, "a dictionary"), "a list of dictionaries")
_ARRAY = codecs.raw(ArrayAttr, "a list")
VISIBILITY = codecs.choice("public", "private", "nested")


@dialect.op("func", syntax="function", traits=[Trait.ISOLATED, Trait.SYMBOL])
class Func(Op):
    """A function. One with no body declares a function that is defined elsewhere."""

    sym_name = attribute(str)
    function_type = attribute(FUNCTION_TYPE)
    sym_visibility = optional_attribute(VISIBILITY)
    arg_attrs = optional_attribute(_DICTIONARIES)
    res_attrs = optional_attribute(_DICTIONARIES)
    no_inline = attribute(codecs.FLAG, default=False)
    body = region(may_be_empty=True, single_block=False)

    @staticmethod
    def create(
        name: str,
        input_types: Iterable[Type],
        result_types: Iterable[Type] = (),
        private: bool = False,
        *,
        declaration: bool = False,
        location: Location = UNKNOWN,
    ) -> Func:
        """A detached function with an empty entry block, or with no body for a `declaration`."""
        type = FunctionType(tuple(input_types), tuple(result_types))
        attributes: dict[str, Attribute] = {"sym_name": StringAttr(name), "function_type": TypeAttr(type)}
        if private or declaration:
            attributes["sym_visibility"] = StringAttr("private")
        return Func((), (), attributes, [Region([] if declaration else [Block(type.inputs)])], location)

    @property
    def block(self) -> Block:
        return self.regions[0].blocks[0]

    @property
    def is_declaration(self) -> bool:
        return not self.regions[0].blocks

    @property
    def is_public(self) -> bool:
        return self.sym_visibility in (None, "public")

    def infer_type(self) -> None:
        """Make the type that of the block's arguments and of what it returns."""
        inputs, results = self.block.arguments, self.block.terminator.operands
        self.function_type = FunctionType(tuple(x.type for x in inputs), tuple(y.type for y in results))

    def verify(self) -> None:
        type = self.function_type
        for noun, given, types in (
            ("argument", self.arg_attrs, type.inputs),
            ("result", self.res_attrs, type.results),
        ):
            if given is not None and len(given) != len(types):
                raise self.error(f"has {len(types)} {noun}s, but attributes for {len(given)}")
        if self.is_declaration:
            if self.is_public:
                raise self.error("symbol declaration cannot have public visibility")
        else:
            check_parameters(self, self.block.arguments, type)


def check_parameters(function: Op, parameters: Sequence[Value], type: FunctionType) -> None:
    if (found := tuple(value.type for value in parameters)) != type.inputs:
        raise function.error(
            f"entry block takes ({join_types(found)}), but the signature says ({join_types(type.inputs)})"
        )


def callee_of(user: Op, name: str) -> Func:
    found = lookup(user, name)
    if not isinstance(found, Func):
        raise user.error(f"'{name}' does not reference a valid function")
    return found


@dialect.op("call", syntax="call")
class Call(Op):
    """Call the function named `callee`."""

    arguments = operands(access=Access.ANY)
    outputs = results()
    callee = attribute(codecs.SYMBOL)
    arg_attrs = optional_attribute(_ARRAY)
    res_attrs = optional_attribute(_ARRAY)
    no_inline = attribute(codecs.FLAG, default=False)

    @property
    def function(self) -> Func:
        return callee_of(self, self.callee)

    def verify(self) -> None:
        wanted = self.function.function_type
        found = FunctionType(tuple(value.type for value in self.operands), tuple(value.type for value in self.results))
        if found != wanted:
            raise self.error(f"has type {found}, but @{self.callee} has type {wanted}")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return executor.call(cast(Func, executor.symbol(self, self.callee)), operands)


@dialect.op("return", syntax="return", traits=[Trait.TERMINATOR])
class Return(Op):
    """End a function, and give its results."""

    values = operands()

    def verify(self) -> None:
        check_return(self, Func)


def check_return(op: Op, kind: type[Any]) -> None:
    function = op.parent_op
    if not isinstance(function, kind):
        raise op.error(f"expects parent op '{kind.name}'")
    found, wanted = tuple(value.type for value in op.operands), function.function_type.results
    if found != wanted:
        raise op.error(f"returns ({join_types(found)}), but @{function.sym_name} returns ({join_types(wanted)})")


def host_functions(module: ModuleOp) -> list[Func]:
    """The functions that have a body and belong to no back end."""
    return [
        op
        for op in module.block
        if isinstance(op, Func) and not op.is_declaration and "dev.backend" not in op.attributes
    ]
