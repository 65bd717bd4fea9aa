"""What a model is compiled from. A source gives the same module however often it is asked, or else an error."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ir.driver.carry import Carry, checked_carry
from ir.driver.dims import Declared, Dims, bounds_of, check_allowed, lists_of
from ir.driver.options import Options
from ir.support.collector import collection_paused
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.support.forking import postponing_forks
from ir.support.out_of_band import OutOfBand
from ir.support.plugins import load_plugin, loaded_plugins

if TYPE_CHECKING:
    from ir.core.module import ModuleOp
    from ir.target.target import Target

Shapes = Mapping[str, Sequence[int]]


class Source:
    carry: Carry = {}  # noqa: RUF012  # never changed
    target: Target | None = None
    """Says whether an importer may leave nodes to ONNX Runtime, and how its refusals spell their advice."""

    def carrying(self, carry: Carry | None) -> Self:
        """The same model, with these values carried."""
        return self._with(carry=carry) if (carry := checked_carry(carry)) else self

    def for_target(self, options: Options) -> Self:
        target = None if options.target == "llvm" else options.parsed_target()
        return self._with(target=target) if target else self

    def _with(self, **changes: Any) -> Self:
        source = object.__new__(type(self))
        vars(source).update(vars(self), **changes)
        return source

    def key(self) -> str | None:
        """Stands for its content in the cache. None where the module depends on more than the cache can tell."""
        return None

    def side_files(self) -> Mapping[str, str]:
        """The digest of each weights file that has been read, by name."""
        return {}

    def has_side_files(self, digests: Mapping[str, str]) -> bool:
        return digests == self.side_files()

    def byte_size(self) -> int:
        """Of what a pickle of it carries, roughly."""
        return 0

    def open_inputs(self, entry: str | None) -> list[str] | None:
        """The names of all its inputs, if it needs shapes before it can be compiled."""
        return None

    def declared(self, shapes: Shapes, dims: Dims) -> Declared | None:
        """For a file that may need all its shapes before it can be imported."""
        return None

    def module(self, shapes: Shapes, entry: str | None = None, dims: Dims | None = None) -> ModuleOp:
        """A module of the caller's own, with `shapes` fixed. Without `dims`, a model file needs all its shapes."""
        raise NotImplementedError


class ModuleSource(Source):
    """A module in memory, with what the cache knows its file by."""

    def __init__(self, op: ModuleOp, key: str | None = None, side_files: Mapping[str, str] | None = None) -> None:
        self._op, self._key, self._side_files = op, key, side_files or {}

    @property
    def op(self) -> ModuleOp:
        """Not to be changed."""
        return self._op

    def key(self) -> str | None:
        return self._key

    def side_files(self) -> Mapping[str, str]:
        return self._side_files

    def byte_size(self) -> int:
        return weight_bytes(self.op)

    def open_inputs(self, entry: str | None) -> list[str] | None:
        from ir.driver.shapes import open_inputs

        return open_inputs(self.op, entry)

    def module(self, shapes: Shapes, entry: str | None = None, dims: Dims | None = None) -> ModuleOp:
        from ir.driver.carrying import apply_carry
        from ir.driver.shapes import declared_by, fix_shapes
        from ir.driver.versions import apply_lists
        from ir.passes.lift_cf_to_scf import LiftCfToScf

        with collection_paused():
            module = self.op.clone()
        if shapes or dims or self.carry:
            LiftCfToScf().run(module)
        if shapes and dims:
            check_allowed(shapes, dims, declared_by(module, entry))
        fix_shapes(module, shapes, entry, bounds_of(dims or {}))
        apply_carry(module, self.carry, entry)
        apply_lists(module, lists_of(dims), entry)
        return module

    def __reduce__(self) -> tuple[Any, ...]:
        return _thawed_source, (freeze(self.op), self.carry)


def weight_bytes(module: ModuleOp) -> int:
    from ir.core.elements import WeightAttr

    attributes = (each for op in module.walk() for each in op.attributes.values())
    return sum(each.type.byte_size for each in attributes if isinstance(each, WeightAttr))


class Frozen(NamedTuple):
    """A module as the files that `save` writes, with the plug-ins that its ops and devices may need."""

    files: dict[str, bytes]
    plugins: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, ({name: OutOfBand(content) for name, content in self.files.items()}, self.plugins)


@postponing_forks()
def freeze(module: ModuleOp) -> Frozen:
    from ir import text

    with tempfile.TemporaryDirectory() as folder:
        text.save(module, Path(folder, "module.mlir"))
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return Frozen(files, plugin_files())


@postponing_forks()
def thaw(frozen: Frozen) -> ModuleOp:
    from ir import text

    load_present_plugins(frozen.plugins)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in frozen.files.items():
            Path(folder, name).write_bytes(content)
        return text.read(Path(folder, "module.mlir"))


def _thawed_source(frozen: Frozen, carry: Carry) -> ModuleSource:
    return ModuleSource(thaw(frozen)).carrying(carry)


def load_plugins(plugins: Iterable[PathLike] | PathLike) -> None:
    for path in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        load_plugin(path)


def plugin_files() -> list[str]:
    return [plugin.origin for plugin in loaded_plugins() if os.path.isfile(plugin.origin)]


def load_present_plugins(files: Iterable[str]) -> None:
    """For a pickle, which may not need them all, on a machine that may not have them all."""
    load_plugins(filter(os.path.isfile, files))


def checked_shapes(shapes: Shapes | None) -> dict[str, tuple[int, ...]]:
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping):
        raise Error(f"shapes must be a dictionary of shapes by input name, not a {type(shapes).__name__}")
    checked = {}
    for name, shape in shapes.items():
        try:
            checked[name] = tuple(size.__index__() for size in shape)
        except (TypeError, AttributeError):
            raise Error(f"the shape of input '{name}' must be a sequence of integers, not {shape!r}") from None
        if any(size < 0 for size in checked[name]):
            raise Error(f"the shape of input '{name}' has a negative size: {checked[name]}")
    return checked
