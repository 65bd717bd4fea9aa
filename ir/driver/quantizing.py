"""`ir.quantize`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ir.driver.compiling import compile
from ir.driver.module import ModelLike, Module, open_source
from ir.driver.quantized_source import FOR_HOSTS, QuantizedSource, Recipe
from ir.driver.samples import Sample
from ir.driver.source import ModuleSource, load_plugins
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.support.forking import postponing_forks
from ir.target.quantization import STATIC, Quantization, check_scheme


@postponing_forks()
def quantize(
    model: ModelLike,
    samples: Iterable[Sample] | None = None,
    *,
    scheme: str = STATIC,
    keep_float: str | Iterable[str] = (),
    constraints: Quantization | None = None,
    example_inputs: Any = None,
    plugins: Iterable[PathLike] = (),
) -> Module:
    """A quantised copy of a float model, with the same inputs and outputs.

    The scheme "int8" is calibrated on `samples`, which are dictionaries of inputs, and keeps to `constraints`.
    "int8-dynamic" and "int4" need neither. `keep_float` has nodes' names, kinds of op, or globs.
    A PyTorch module is traced on `example_inputs`.
    """
    load_plugins(plugins)
    check_scheme(scheme)
    selectors = (
        tuple(keep_float) if isinstance(keep_float, Iterable) and not isinstance(keep_float, str) else (keep_float,)
    )
    if not all(isinstance(each, str) for each in selectors):
        raise Error(f"keep_float takes nodes' names, kinds of op or globs, not {keep_float!r}")
    if constraints is not None and (scheme != STATIC or not isinstance(constraints, Quantization)):
        raise Error(f"constraints are an ir.api.Quantization, and only for the scheme '{STATIC}'")
    recipe = Recipe(scheme, selectors, constraints or FOR_HOSTS)
    source = QuantizedSource(open_source(model, example_inputs), recipe, samples, compile, {})
    return Module(ModuleSource(source.op, source.key(), source.side_files()))
