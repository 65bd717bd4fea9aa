"""Gives each function a name and a signature in C, and writes it when it is first called."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ir.codegen.c import statements
from ir.codegen.c.expression import Expression, declarator, words_in
from ir.codegen.c.names import in_comment
from ir.codegen.c.portable import calls, memory, numbers
from ir.codegen.c.portable.function import FunctionWriter
from ir.codegen.c.portable.pointers import VOID, Constants, callee_of, is_pointer, is_written, pointer_to
from ir.codegen.c.portable.scalarize import scalarize
from ir.codegen.c.portable.unit import Parameter, Signature, Unit, comment, layer_name, listed
from ir.codegen.emitters import Emitters
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.types import I32, INDEX
from ir.dialects import func, memref, rt, size
from ir.support.errors import UnsupportedError
from ir.support.graphs import reachable

EMITTERS = Emitters[FunctionWriter, Expression](
    {**statements.EMITTERS, **numbers.EMITTERS, **memory.EMITTERS, **calls.EMITTERS}
)

_MOST_NAMED_LAYERS = 8


def to_c99(
    module: ModuleOp, name: str, header: str, exports: Mapping[str, Signature], renames: Mapping[str, str]
) -> str:
    """`NAME.c`, which defines the functions `exports` as the text `header` declares them. `module` is changed.

    `renames` gives other names to the C functions that the module calls.
    """
    unit, functions = Unit(words_in(header), renames), func.host_functions(module)
    translation = _Translation(unit, functions)
    by_name = {function.sym_name: function for function in functions}
    entries = [by_name[symbol] for symbol in exports]
    unit.signatures |= {function: exports[function.sym_name] for function in entries}
    for function in entries:
        translation.define(function, exports[function.sym_name], linkage="")
    heading = f"The model {name}, compiled by Graft. Its layers come first, then its weights, and last what calls them."
    return unit.text(heading, f"{name}.h")


def _callees(function: func.Func) -> list[func.Func]:
    return [callee_of(op) for op in function.walk() if isinstance(op, rt.Call)]


def _can_fail(function: func.Func) -> bool:
    checks = rt.Check | size.Require | size.Define | rt.Protect
    return any(
        each.is_declaration or any(isinstance(op, checks) for op in each.walk())
        for each in reachable([function], _callees)
    )


def _head(start: str, parameters: Sequence[Parameter]) -> str:
    return listed(f"{start}(", [declarator(each.c_type, each.name) for each in parameters] or [VOID], ")")


def _roles(function: func.Func, call: Op, given: Sequence[Expression], constants: Constants) -> Iterator[str]:
    """What to call each parameter."""
    is_layer = isinstance(call, rt.Call) and call.work is not None
    bounds = iter(["first_task", "task_limit"] if is_layer else [])
    for taken, x, passed in zip(function.block.arguments, given, call.operands, strict=True):
        views = [view for user in taken.users if isinstance(user, rt.AsMemRef) for view in user.buffer.users]
        if named := re.fullmatch(r"\(ptrdiff_t\)\w+\[dim_(\w+)\]", x.text):
            yield f"size_of_{named[1]}"
        elif not is_pointer(taken.type):
            yield next(bounds, "index") if taken.type == INDEX else "value"
        elif any(isinstance(user, rt.SizeTable) for user in taken.users):
            yield "sizes"
        elif not is_layer and (field := re.fullmatch(r"((?:input|output|pool|device)_\w+?)(_\d+)?", x.text)):
            yield field[1]
        elif constant := constants.behind(passed):
            constants.parameters[taken] = constant
            yield constants.role(constant, call)
        elif views and all(isinstance(view, memref.View) for view in views):
            yield "scratch"
        else:
            yield "output" if is_written(taken) else "input"


def _numbered(roles: Sequence[str]) -> Iterator[str]:
    seen, totals = Counter[str](), Counter(roles)
    for role in roles:
        seen[role] += 1
        yield role if totals[role] == 1 else f"{role}{seen[role]}"


class _Translation:
    def __init__(self, unit: Unit, functions: Sequence[func.Func]) -> None:
        self.unit = unit
        self._unfinished: set[func.Func] = set()
        self._layers: dict[str, dict[str, None]] = {}
        for call in (op for function in functions for op in function.find_all(rt.Call)):
            if call.work is not None or call.location.names:
                self._layers.setdefault(call.callee, {}).update(dict.fromkeys(call.location.names))

    def signature_for(self, function: func.Func, call: Op, given: Sequence[Expression]) -> Signature:
        unit = self.unit
        if function not in unit.signatures and function.is_declaration:
            unit.signatures[function] = self._declare(function, isinstance(call, rt.Call))
        elif function not in unit.signatures:
            self.define(function, self._choose_signature(function, call, given))
        elif function in self._unfinished:
            unit.prototypes.append(self._head(unit.signatures[function], "static ") + ";")
        return unit.signatures[function]

    def _writer(self, signature: Signature) -> FunctionWriter:
        return FunctionWriter(EMITTERS, self.unit, signature, self.signature_for)

    def _declare(self, function: func.Func, has_status: bool) -> Signature:
        name, type = self.unit.renames.get(function.sym_name, function.sym_name), function.function_type
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or len(type.results) > 1:
            raise UnsupportedError(f"@{name} cannot be declared in C")
        w = self._writer(Signature(name, ()))
        types = [pointer_to(VOID) if is_pointer(each) else w.c_type(each, each == INDEX) for each in type.inputs]
        parameters = tuple(Parameter("", c_type) for c_type in types)
        if name not in self.unit.declared:
            result = w.c_type(type.results[0]) if type.results else VOID
            self.unit.prototypes.append(_head(f"{result} {name}", parameters) + ";")
        return Signature(name, parameters, has_status)

    def _choose_signature(self, function: func.Func, call: Op, given: Sequence[Expression]) -> Signature:
        if function.function_type.results[:1] != (I32,) or len(function.body.blocks) > 1:
            raise UnsupportedError("its function must have one block and return a status, as after 'unpacked-api'")
        scalarize(function)
        layers, w = self._layers.get(function.sym_name), self._writer(Signature("", ()))
        kind = "run" if layers is None else "layers" if _callees(function) else "layer"
        name = self.unit.name(kind, next(iter(layers or ()), function.sym_name))
        returned = function.block.terminator.operands[1:]
        names = _numbered([*_roles(function, call, given, self.unit.constants), *["result"] * len(returned)])
        types = [w.variable_type(value) for value in function.block.arguments]
        types += [declarator(w.variable_type(value), "*") for value in returned]
        return Signature(name, tuple(map(Parameter, names, types)), _can_fail(function))

    @staticmethod
    def _head(signature: Signature, linkage: str) -> str:
        return _head(f"{linkage}{'int32_t' if signature.has_status else VOID} {signature.name}", signature.parameters)

    def define(self, function: func.Func, signature: Signature, linkage: str = "static ") -> None:
        self.unit.signatures[function] = signature
        self._unfinished.add(function)
        w, arguments = self._writer(signature), function.block.arguments
        w.values.update(zip(arguments, (Expression(*each[:2]) for each in signature.parameters), strict=False))
        status, *returned = w.emit_block(function.block)
        for value, each in zip(returned, signature.parameters[len(arguments) :], strict=True):
            w.emit(f"*{each.name} = {w.converted(w.values[value], w.variable_type(value)).text};")
        if signature.has_status:
            w.emit(f"return {w.values[status].text};")
        lines = [self._head(signature, linkage), "{", textwrap.indent("\n".join(w.body()), "    "), "}"]
        if layers := list(self._layers.get(function.sym_name, ())):
            ops = re.sub(r"_\d+$", "", function.sym_name)
            named = [in_comment(layer_name(each)) for each in layers[:_MOST_NAMED_LAYERS]]
            others = " and others" * (len(layers) > len(named))
            lines.insert(0, comment(f"{in_comment(ops)[1:-1]}, for {', '.join(named)}{others}"))
        self._unfinished.remove(function)
        self.unit.define("\n".join(lines))
