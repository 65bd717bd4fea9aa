"""Turns outputs that the caller would feed back as inputs into values that the model carries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ir.core import metadata
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.sizes import names_in
from ir.core.sizing import dimensions_of, record_dimensions
from ir.core.symbols import SymbolTable
from ir.dialects import carry, func
from ir.importers.carrying.branches import follow_into_branches
from ir.importers.carrying.lengths import declare_lengths, merge_names
from ir.importers.carrying.pairs import Pair
from ir.importers.carrying.rearranging import append_as_stored
from ir.importers.carrying.storing import connect, declaration_of
from ir.rewrite.rules import erase_dead
from ir.support.lazy import Array
from ir.support.location import NameLocation


def carry_values(
    module: ModuleOp, inputs_by_output: Mapping[str, str], initial: Mapping[str, Array] = {}, entry: str | None = None
) -> None:
    """Take the pairs of ports off the entry. `initial` is by input; a value without one starts as zeros, or empty."""
    signature = metadata.signature_of(module, entry)
    function, dimensions = func.callee_of(module, signature.function), dimensions_of(module, signature)
    end = function.block.terminator
    arguments = {port.name: value for port, value in zip(signature.inputs, function.block.arguments, strict=True)}
    results = {port.name: value for port, value in zip(signature.outputs, end.operands, strict=True)}
    pairs = [Pair(input, output, arguments[input], results[output]) for output, input in inputs_by_output.items()]
    inputs = tuple(port for port in signature.inputs if port.name not in inputs_by_output.values())
    outputs = [port for port in signature.outputs if port.name not in inputs_by_output]
    end.set_operands(results[port.name] for port in outputs)

    given = names_in(*(each for port in inputs for each in port.type.shape))
    by_name = {each.name: each for each in dimensions}
    follow_into_branches(function, pairs, given)
    for step in (step for pair in pairs for step in pair.steps):
        append_as_stored(step)
    merge_names(function, pairs, given, by_name)
    lengths = declare_lengths(module, function, pairs, given, by_name)
    symbols, writes = SymbolTable(module), []
    # All the writes come first, so that they follow a result that another pair replaces.
    for pair in pairs:
        declaration = declaration_of(pair, lengths, initial.get(pair.input))
        symbols.add(declaration, "carried", function)
        for step in pair.steps:
            build = Builder(step.block, step.block.terminator, NameLocation(pair.output))
            writes.append((pair, step, build.op(carry.Write, step.new, symbol=declaration.sym_name)))
    for each in writes:
        connect(*each)

    carried = {pair.argument for pair in pairs}
    function.block.set_arguments([value for value in function.block.arguments if value not in carried])
    erase_dead(list(function.walk())[1:])
    function.infer_type()
    function.arg_attrs = function.res_attrs = None
    typed = (replace(port, type=port.type.with_shape(y.shape)) for port, y in zip(outputs, end.operands, strict=True))
    metadata.Signature(signature.function, inputs, tuple(typed)).record(module)
    record_dimensions(module, list(by_name.values()))
