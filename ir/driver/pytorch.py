"""PyTorch's modules, programs and `.pt2` files as sources. They are ONNX from then on, and need PyTorch no more."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ir.driver.dims import Bounds, Declared, Dims, check_allowed
from ir.driver.files import OnnxFile
from ir.driver.source import Shapes
from ir.support import cache
from ir.support.errors import Error, UnsupportedError
from ir.support.held_files import Snapshot

if TYPE_CHECKING:
    from ir.core.module import ModuleOp
    from ir.importers.dimensions import Requirement


def open_module(module: Any, example_inputs: Any) -> ExportedModel:
    from ir.importers.pytorch import trace

    if example_inputs is None:
        raise Error("a torch.nn.Module needs example inputs to be traced with, as in example_inputs=(x,)")
    return open_program(trace(module, example_inputs))


def open_archive(content: bytes, label: str) -> ExportedModel:
    from ir.importers.pytorch import load_program

    return open_program(load_program(content, label))


def open_program(program: Any) -> ExportedModel:
    from ir.importers.pytorch import translate

    translation = translate(program)
    for name in translation.written:
        raise UnsupportedError(
            f"the model changes its input '{name}' in place; have it change a clone, and return that"
        )
    if not translation.model.graph.output:
        raise UnsupportedError("the model returns no tensor")
    return ExportedModel(translation.file(), translation.sizes.bounds, translation.sizes.requirements())


class ExportedModel(OnnxFile):
    """It is right only for the sizes that it was exported for, so others are errors."""

    def __init__(
        self,
        file: Snapshot,
        bounds: Mapping[str, Bounds] = {},
        requirements: tuple[Requirement, ...] = (),
        typical: Mapping[str, int] = {},
    ) -> None:
        super().__init__(file)
        self._bounds, self._requirements, self._typical = bounds, requirements, typical

    def key(self) -> str | None:
        return (key := super().key()) and cache.digest(repr((key, self._bounds, self._requirements, self._typical)))

    def _narrowed(self, dims: Dims) -> Dims:
        """The program's bounds, or the caller's within them."""
        narrowed = {name: bounds for name, bounds in self._bounds.items() if bounds != (0, None)} | dict(dims)
        for name in dims.keys() & self._bounds.keys():
            given, (low, high) = dims[name], self._bounds[name]
            if isinstance(given, tuple):  # An end that is left open is the program's.
                given = narrowed[name] = given[0] or low, high if given[1] is None else given[1]
            if any(size is not None and not low <= size <= (size if high is None else high) for size in given):
                exported = f"{low} or more" if high is None else f"{low} to {high}"
                raise Error(f"dimension '{name}' was exported for {exported}, so it cannot take {dims[name]}")
        return narrowed

    def declared(self, shapes: Shapes, dims: Dims) -> Declared:
        dims = self._narrowed(dims)
        check_allowed(shapes, dims, super().declared({}, dims))
        return super().declared(shapes, dims)

    def module(self, shapes: Shapes, entry: str | None = None, dims: Dims | None = None) -> ModuleOp:
        return super().module(shapes, entry, None if dims is None and not shapes else self._narrowed(dims or {}))

    def _import(self, shapes: Shapes, entry: str | None, bounds: Mapping[str, Bounds] | None) -> ModuleOp:
        from ir.core.builder import Builder
        from ir.core.sizes import possibly
        from ir.dialects import size
        from ir.driver.shapes import entry_of, signature_for

        module = super()._import(shapes, entry, bounds)
        signature = signature_for(module, entry)
        build = Builder.before(next(iter(entry_of(module, signature).block)))
        for requirement in self._requirements:
            condition = requirement.on({port.name: port.type.shape for port in signature.inputs})
            if not possibly(condition):
                raise Error(requirement.message)
            size.require(build, condition, requirement.message)
        return module
