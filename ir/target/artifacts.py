"""What a back end's code generator returns, and how the IR holds it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, TypeVar

from ir.core.elements import ElementsAttr, WeightAttr
from ir.core.types import UI8, TensorType
from ir.support.errors import Error
from ir.support.files import PathLike, read_bytes
from ir.support.lazy import np


class Artifact:
    """Code that defines a region's function, or a device's hooks."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class NativeArtifact(Artifact):
    """An artifact that becomes machine code."""

    libraries: Sequence[str] = field(default=(), kw_only=True)
    """To link with: `"m"` for `-lm`, a file name such as `"libOpenCL.so.1"`, or a path."""
    library_dirs: Sequence[PathLike] = field(default=(), kw_only=True)
    needs: Sequence[NativeArtifact] = field(default=(), kw_only=True)
    """Code that this calls. Each is built and linked once, however many regions need it."""

    def __post_init__(self) -> None:
        # Tuples of strings make artifacts comparable and hashable, however their authors spelled the lists.
        for member in fields(self):
            given = getattr(self, member.name)
            if member.name == "text" and not isinstance(given, str):
                raise Error(f"the text of a {type(self).__name__} must be one string, not {type(given).__name__}")
            if not member.kw_only:
                continue
            if isinstance(given, str | os.PathLike | Artifact):
                raise Error(f"'{member.name}' of a {type(self).__name__} must be a list")
            convert: Callable[[Any], str] = os.path.abspath if member.name.endswith("_dirs") else os.fspath
            items = tuple(given) if member.name == "needs" else tuple(map(convert, given))
            object.__setattr__(self, member.name, items)
        if not all(isinstance(needed, NativeArtifact) for needed in self.needs):
            raise Error("each of 'needs' must be a CSource, an LLVMSource or a Binary")

    @property
    def content(self) -> bytes:
        raise NotImplementedError


@dataclass(frozen=True)
class CSource(NativeArtifact):
    """C11 source, built for the target's CPU with its C compiler. `<stddef.h>` and `<stdint.h>` are included."""

    kind = "c"
    text: str
    includes: Sequence[str] = field(default=(), kw_only=True)
    include_dirs: Sequence[PathLike] = field(default=(), kw_only=True)
    flags: Sequence[str] = field(default=(), kw_only=True)
    """For the compiler, after Graft's own `-O2`."""

    @property
    def content(self) -> bytes:
        return self.text.encode()

    @property
    def full_text(self) -> str:
        headers = dict.fromkeys(["stddef.h", "stdint.h", *self.includes])
        return "".join(f"#include <{header}>\n" for header in headers) + "\n" + self.text


@dataclass(frozen=True)
class LLVMSource(NativeArtifact):
    """A module of LLVM IR, as text. It is verified and compiled for the target's CPU, with no optimisation passes."""

    kind = "llvm"
    text: str

    @property
    def content(self) -> bytes:
        return self.text.encode()


@dataclass(frozen=True)
class Binary(NativeArtifact):
    """An object file, a static library or a shared library: its bytes, or a path that is read at once."""

    kind = "binary"
    data: bytes | PathLike

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.data, bytes):
            object.__setattr__(self, "data", read_bytes(self.data))
        if not self.content.startswith((b"\x7fELF", b"!<arch>\n")):
            raise Error("a Binary must be an ELF object, a static library or a shared library")

    @property
    def content(self) -> bytes:
        assert isinstance(self.data, bytes)
        return self.data

    @property
    def suffix(self) -> str:
        if self.content.startswith(b"!<arch>"):
            return ".a"
        return ".so" if self.content[16:18] == b"\x03\x00" else ".o"  # ELF's e_type


@dataclass(frozen=True)
class PythonFunction(Artifact):
    """For simulators, under the JIT: `function(*inputs, *outputs, *constants, *scratch[, device])`.

    A buffer is a NumPy array in the host's memory, and a `DeviceBuffer` in a device's own. The IR names only the
    back end, whose code generator is run again when the module is loaded.
    """

    kind = "python"
    function: Callable[..., object] | None
    kept: bytes = b""
    """Stored with the module, for what is slow to make. When the generator runs again, it is `region.kept`."""


NativeT = TypeVar("NativeT", bound=NativeArtifact)

_INCLUDE = re.compile(r'^#\s*include\s*["<]([^">\n]+)', re.MULTILINE)
_NATIVE_KINDS: dict[str, type[NativeArtifact]] = {kind.kind: kind for kind in (CSource, LLVMSource, Binary)}


def with_neighbours(artifact: NativeT, author: object) -> NativeT:
    """`artifact`, searching also the folder of the file that defines `author`, if that has a file which it names."""
    file = getattr(sys.modules.get(type(author).__module__), "__file__", None)
    if not file:
        return artifact
    folder = os.path.dirname(file)

    def has_any(names: Iterable[str]) -> bool:
        return any(not os.path.isabs(name) and os.path.isfile(os.path.join(folder, name)) for name in names)

    changes: dict[str, Any] = {"needs": [with_neighbours(needed, author) for needed in artifact.needs]}
    libraries = (each for name in artifact.libraries for each in (name, f"lib{name}.so", f"lib{name}.a"))
    if has_any(libraries):
        changes["library_dirs"] = tuple(dict.fromkeys([*artifact.library_dirs, folder]))
    if isinstance(artifact, CSource) and has_any([*artifact.includes, *_INCLUDE.findall(artifact.text)]):
        changes["include_dirs"] = tuple(dict.fromkeys([*artifact.include_dirs, folder]))
    return replace(artifact, **changes)


def stored_bytes(content: bytes | str) -> WeightAttr:
    content = content.encode() if isinstance(content, str) else content
    return WeightAttr(TensorType((len(content),), UI8), np.frombuffer(content, np.uint8))


def to_record(artifact: Artifact) -> dict[str, Any]:
    """Plain data for an attribute. The content is named by its hash and stays out of the text."""
    record: dict[str, Any] = {"kind": artifact.kind}
    if isinstance(artifact, NativeArtifact):
        record["content"] = stored_bytes(artifact.content)
        record |= {member.name: getattr(artifact, member.name) or None for member in fields(artifact) if member.kw_only}
        record["needs"] = [to_record(needed) for needed in artifact.needs] or None
    elif isinstance(artifact, PythonFunction) and artifact.kept:
        record["content"] = stored_bytes(artifact.kept)
    return record


def from_record(record: Any) -> Artifact:
    """The inverse of `to_record`. A `PythonFunction` comes back without its function."""
    try:
        options = dict(record)
        name = options.pop("kind")
        if name == PythonFunction.kind:
            return PythonFunction(None, options["content"].array.tobytes() if "content" in options else b"")
        kind: Any = _NATIVE_KINDS[name]
        stored: ElementsAttr = options.pop("content")
        content = stored.array.tobytes()
        options["needs"] = [from_record(needed) for needed in options.get("needs", ())]
        artifact: Artifact = kind(content if kind is Binary else content.decode(), **options)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Error("an artifact record needs a known 'kind', and its 'content' as bytes") from None
    return artifact
