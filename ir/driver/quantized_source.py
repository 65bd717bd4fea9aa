"""A model that is quantised, or calibrated for a back end, on its way to the compiler."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ir.driver.options import Options
from ir.driver.samples import Sample, Samples, naming_sample
from ir.driver.source import ModuleSource, Shapes, Source
from ir.support import cache
from ir.support.collector import collection_paused
from ir.support.diagnostics import remark
from ir.support.errors import Error, within_memory
from ir.support.progress import showing_progress
from ir.target.quantization import INT4, STATIC, Quantization, check_scheme

if TYPE_CHECKING:
    from ir.core.module import ModuleOp
    from ir.driver.calibrating import Compile

FOR_HOSTS = Quantization(unsigned=True)
"""x86's dot products take unsigned activations as they lie."""


@dataclass(frozen=True)
class Recipe:
    scheme: str | None
    """None only calibrates, and leaves it to `partition` to convert what a back end claims."""
    keep_float: tuple[str, ...] = ()
    constraints: Quantization = FOR_HOSTS
    entry: str | None = None

    @staticmethod
    def for_target(options: Options, scheme: str | None = None, keep_float: Iterable[str] = ()) -> Recipe:
        """Without a scheme, samples are for a back end that asks for int8; or else for the whole model."""
        recipe = Recipe(scheme or STATIC, tuple(keep_float), entry=options.entry)
        if options.target in (None, "llvm"):
            return recipe
        from ir.core.types import I8
        from ir.target.contract import requests_of
        from ir.target.instances import engines_of
        from ir.target.parsing import parse_target

        target = parse_target(options.target or "")
        backends = [requests_of(engine.backend) for engine in engines_of(target)]
        if scheme is None and any(I8 in each.precisions for each in backends):
            if recipe.keep_float:
                raise Error("the back end chooses its int8 ops, so keep some in float by the target's 'exclude'")
            return replace(recipe, scheme=None)
        if backends:
            return replace(recipe, constraints=backends[0].quantization)
        is_small = target.host.machine.is_microcontroller
        return replace(recipe, constraints=Quantization(fixed_point=True)) if is_small else recipe


class QuantizedSource(ModuleSource):
    """The work is done once, for all shapes, and only if the cache does not have the compiled model."""

    def __init__(
        self, source: Source, recipe: Recipe, samples: Iterable[Sample] | None, compile: Compile, shapes: Shapes
    ) -> None:
        check_scheme(STATIC if recipe.scheme is None else recipe.scheme)
        if samples is None and recipe.scheme in (None, STATIC):
            raise Error(f"{STATIC} needs calibration samples; the schemes 'int8-dynamic' and 'int4' need none")
        if samples is not None and recipe.scheme not in (None, STATIC):
            raise Error(f"{recipe.scheme} takes no calibration samples; only {STATIC} does")
        self.float_source, self._recipe, self._compile = source, recipe, compile
        self._samples = None if samples is None else Samples(samples)
        self._given_shapes = shapes

    def key(self) -> str | None:
        if self._samples and self._samples.digest is None:
            _ = self.op  # An iterator can be read only once, so its digest comes of calibrating.
        inner, digest = self.float_source.key(), self._samples and self._samples.digest
        return inner and cache.digest(repr((inner, self._recipe, digest, self._shapes)))

    def side_files(self) -> Mapping[str, str]:
        return self.float_source.side_files()

    def has_side_files(self, digests: Mapping[str, str]) -> bool:
        return self.float_source.has_side_files(digests)

    @property
    def _shapes(self) -> Shapes:
        """Those that the model will get, if the samples have them too. Numbers let more ops become integers."""
        given, samples = {name: tuple(shape) for name, shape in self._given_shapes.items()}, self._samples
        is_common = samples is None or all(given.items() <= shapes.items() for shapes in samples.shapes)
        return given if is_common and (samples is None or samples.is_repeatable) else {}

    def _float_module(self) -> ModuleOp:
        from ir.driver.shapes import open_inputs

        source, entry = self.float_source, self._recipe.entry
        shapes = self._samples.shapes[0] if self._samples else self._given_shapes
        try:
            module = source.module(self._shapes, entry, {})
            if not open_inputs(module, entry) or not shapes:
                return module
        except Error as failure:
            if not shapes:
                raise
            with suppress(Error):
                module = source.module(shapes, entry, {})
                remark(f"the quantised model takes only the shapes of the first sample: {failure}")
                return module
            raise
        with naming_sample(0):
            return source.module(shapes, entry, {})

    @cached_property
    def op(self) -> ModuleOp:
        with showing_progress(), collection_paused(), within_memory("quantising the model"):
            return self._quantized(self._float_module())

    def _quantized(self, module: ModuleOp) -> ModuleOp:
        from ir.driver.calibrating import calibrate
        from ir.driver.shapes import signature_for
        from ir.passes.canonicalize import Canonicalize
        from ir.passes.inline import Inliner
        from ir.passes.lift_cf_to_scf import LiftCfToScf
        from ir.passes.quantize import Calibration, Quantize
        from ir.passes.quantize.halves import widen_halves
        from ir.rewrite.staging import has_passed

        if has_passed(module, "partition"):
            raise Error("a module can only be quantised at a stage before 'partition'")
        recipe, signature = self._recipe, signature_for(module, self._recipe.entry)
        signature.record(module)
        Calibration.take(module)
        LiftCfToScf().run(module)
        Inliner().run(module)
        Canonicalize().run(module)
        if recipe.scheme != INT4 and widen_halves(module):
            Canonicalize().run(module)
        if self._samples:
            calibrate(module, signature, self._samples, self._compile)
        if recipe.scheme:
            Quantize(recipe.scheme, recipe.keep_float, recipe.constraints.names).run(module)
        return module
