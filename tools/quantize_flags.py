"""The flags that quantise a model before anything else is done with it."""

from __future__ import annotations

import argparse

from ir.driver.options import Options
from ir.driver.source import Shapes, Source
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.target.quantization import SCHEMES, STATIC

from .cli import UsageError


def add_quantize_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--quantize", choices=SCHEMES, metavar="SCHEME", help=f"quantise the model: {', '.join(SCHEMES)}")
    summary = "samples for int8: an array for each input, with the samples stacked on a new first axis"
    add("--calibration", metavar="FILE.npz", help=summary)
    summary = "leave a node, a kind of op, or a glob of either unquantised; may repeat"
    add("--keep-float", action="append", default=[], metavar="OPS", help=summary)


def _read_samples(path: str) -> list[dict[str, Array]]:
    from .run.arrays import read_npz

    arrays = read_npz(path, for_one_array="save it under its input's name with np.savez")
    if scalars := [name for name, array in arrays.items() if not array.ndim]:
        raise Error(f"'{scalars[0]}' in '{path}' needs a first axis, along which the samples lie")
    counts = {len(array) for array in arrays.values()}
    if len(counts) > 1:
        found = ", ".join(f"{len(array)} for '{name}'" for name, array in arrays.items())
        raise Error(f"the arrays in '{path}' must hold equally many samples along their first axes, but have {found}")
    if not any(counts):
        raise Error(f"'{path}' holds no calibration samples")
    return [{name: array[number, ...] for name, array in arrays.items()} for number in range(counts.pop())]


def quantized(source: Source, flags: argparse.Namespace, options: Options, shapes: Shapes) -> Source:
    """`source` itself where the flags ask for nothing."""
    if flags.quantize is None and flags.calibration is None:
        if flags.keep_float:
            raise UsageError("--keep-float needs --quantize or --calibration")
        return source
    if flags.quantize == STATIC and flags.calibration is None:
        raise UsageError(f"--quantize {STATIC} needs calibration samples: add --calibration FILE.npz")
    if flags.quantize not in (None, STATIC) and flags.calibration is not None:
        raise UsageError(f"--quantize {flags.quantize} takes no --calibration")
    from ir.driver.compiling import compile
    from ir.driver.quantized_source import QuantizedSource, Recipe

    samples = None if flags.calibration is None else _read_samples(flags.calibration)
    return QuantizedSource(
        source, Recipe.for_target(options, flags.quantize, flags.keep_float), samples, compile, shapes
    )
