"""Loads plug-ins, and keeps the catalogues of named things that they extend.

A plug-in registers nothing itself. Each catalogue picks the objects of its kind out of the plug-in's
top-level names.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, NamedTuple, TypeVar

from ir.support.errors import Error, did_you_mean
from ir.support.files import PathLike
from ir.support.forking import postponing_forks, process_lock

ENTRY_POINT_GROUP = "ir.plugins"

T = TypeVar("T")


class Plugin(NamedTuple):
    origin: str
    """The file's path, or the entry point's name."""
    members: tuple[object, ...]
    file: str | None = None


class _Loaded:
    plugins: tuple[Plugin, ...] = ()
    installed_were_searched = False
    failures: Mapping[str, str] = {}


_loading = process_lock()


def loaded_plugins() -> tuple[Plugin, ...]:
    return _Loaded.plugins


def _add(origin: str, content: object, file: str | None) -> None:
    if isinstance(content, ModuleType):
        members = tuple(value for name, value in vars(content).items() if not name.startswith("_"))
    else:
        members = (content,)
    _Loaded.plugins += (Plugin(origin, members, file),)


def _failure(origin: str, cause: BaseException) -> Error:
    import traceback

    lines = [frame.lineno for frame in traceback.extract_tb(cause.__traceback__) if frame.filename == origin]
    place = f" at line {lines[-1]}" if lines else ""
    return Error(f"plug-in '{origin}' failed to load{place}: {_describe(cause)}")


def _describe(cause: BaseException) -> str:
    hint = did_you_mean(cause.name, dir(cause.obj)) if isinstance(cause, AttributeError) and cause.name else ""
    return f"{type(cause).__name__}: {cause}{hint}"


@contextmanager
def blaming_plugins() -> Iterator[None]:
    """Turn a crash in a plug-in's op or pass into an error that names the file and the line."""
    try:
        yield
    except (Error, MemoryError, BrokenPipeError):
        raise
    except Exception as cause:
        import traceback

        files = {plugin.file for plugin in _Loaded.plugins}
        for frame in reversed(traceback.extract_tb(cause.__traceback__)):
            if frame.filename in files:
                place = f"in {frame.name}, at line {frame.lineno}"
                raise Error(f"plug-in '{frame.filename}' failed {place}: {_describe(cause)}") from cause
        raise


def load_plugin(path: PathLike) -> None:
    """Make the back ends, tags, dialects and passes of a Python file available by name."""
    file = Path(path).resolve()
    with postponing_forks(), _loading():
        if any(plugin.origin == str(file) for plugin in _Loaded.plugins):
            return
        if not file.is_file():
            raise Error(f"plug-in '{path}' does not exist")
        name = f"ir_plugin_{len(sys.modules)}_{file.stem}".replace(".", "_")
        # As a package, it can import the files beside it: `from .simulator import Chip`.
        spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[str(file.parent)])
        if spec is None or spec.loader is None:
            raise Error(f"plug-in '{path}' is not a Python file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Python's bytecode cache misses an edit that keeps the size and falls in the same second.
            exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as cause:
            del sys.modules[name]
            raise _failure(str(file), cause) from cause
        _add(str(file), module, str(file))


def load_installed_plugins() -> None:
    """Load the entry points of the group `ir.plugins`, once. One that fails doesn't stop the others."""
    with postponing_forks(), _loading():
        if _Loaded.installed_were_searched:
            return
        from importlib.metadata import entry_points

        for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
            try:
                content = entry.load()
            except (Exception, SystemExit) as cause:
                _Loaded.failures = {**_Loaded.failures, entry.name: str(_failure(entry.name, cause))}
                continue
            # The same file may also have been named with --plugin.
            file = getattr(sys.modules.get(entry.module), "__file__", None)
            origins = {entry.name, str(Path(file).resolve()) if file else entry.name}
            if not any(plugin.origin in origins for plugin in _Loaded.plugins):
                _add(entry.name, content, file)
        _Loaded.installed_were_searched = True


def broken_plugins() -> Mapping[str, str]:
    """Why each installed plug-in that has failed to load did so, by its entry point's name."""
    return _Loaded.failures


def note_on_broken_plugins() -> str:
    """A suffix for a message about an unknown name, which one of them may have been meant to define."""
    return "".join(f"\nnote: {failure}" for failure in _Loaded.failures.values())


@contextmanager
def temporary_plugin(*members: object) -> Iterator[None]:
    """Offer `members` as a plug-in for the length of the block; what the block loads goes with it."""
    saved = _Loaded.plugins, _Loaded.installed_were_searched, _Loaded.failures
    _Loaded.plugins += (Plugin("<temporary>", members),)
    try:
        yield
    finally:
        _Loaded.plugins, _Loaded.installed_were_searched, _Loaded.failures = saved


def name_of_subclass(base: type) -> Callable[[Any], str | None]:
    """For a `Catalogue` of the classes that derive from `base` and set a `name` of their own."""
    return lambda member: vars(member).get("name") if isinstance(member, type) and issubclass(member, base) else None


class Catalogue(Generic[T]):
    """Things of one kind by name: built-in ones, imported when first asked for, and plug-ins' own."""

    def __init__(self, kind: str, built_in: Mapping[str, str], name_of: Callable[[Any], str | None]) -> None:
        """`built_in` maps names to "module:attribute"; `name_of` gives None for objects of other kinds."""
        self.kind = kind
        self.built_in = built_in
        self._name_of = name_of
        self._scanned: tuple[Plugin, ...] = ()
        self._from_plugins: dict[str, tuple[T, str]] = {}

    def _load_built_in(self, name: str) -> T:
        module, _, attribute = self.built_in[name].partition(":")
        found: T = getattr(importlib.import_module(module), attribute)
        return found

    def from_plugins(self) -> dict[str, tuple[T, str]]:
        """Each plug-in's member of this kind, with the plug-in's origin. A name clash is an error."""
        plugins = _Loaded.plugins
        if plugins is self._scanned:
            return self._from_plugins
        found: dict[str, tuple[Any, str]] = {}
        for plugin in plugins:
            for member in plugin.members:
                name = self._name_of(member)
                if name is None:
                    continue
                if name in self.built_in:
                    if member is not self._load_built_in(name):
                        raise Error(f"plug-in '{plugin.origin}' redefines the built-in {self.kind} '{name}'")
                elif found.setdefault(name, (member, plugin.origin))[0] is not member:
                    raise Error(f"{self.kind} '{name}' is defined by both '{found[name][1]}' and '{plugin.origin}'")
        self._scanned, self._from_plugins = plugins, found
        return found

    def find(self, name: str) -> T | None:
        offered = self.from_plugins()
        if name in self.built_in:
            return self._load_built_in(name)
        if name not in offered:
            load_installed_plugins()
            offered = self.from_plugins()
        if name not in offered and name in _Loaded.failures:
            raise Error(_Loaded.failures[name])
        return offered[name][0] if name in offered else None

    def get(self, name: str) -> T:
        found = self.find(name)
        if found is None:
            raise Error(f"unknown {self.kind} '{name}'{did_you_mean(name, self.names())}{note_on_broken_plugins()}")
        return found

    def all(self) -> list[T]:
        """Those of the plug-ins that are loaded, and then the built-in ones."""
        return [*(found for found, _ in self.from_plugins().values()), *map(self._load_built_in, self.built_in)]

    def names(self) -> list[str]:
        load_installed_plugins()
        return sorted({*self.built_in, *self.from_plugins()})
