"""C structures, declared once with `ctypes`: for the host code that is being written, and for calls from Python."""

from __future__ import annotations

import ctypes
from typing import Any

from ir import api
from ir.backends.gpu.device import i32, i64

Layout = Any
"""A subclass of `ctypes.Structure`. Its `tag` is its value of `sType`, or None."""

_SCALARS = {ctypes.c_uint32: "i32", ctypes.c_uint64: "i64", ctypes.c_void_p: "ptr"}


def structure(name: str, tag: int | None = None, /, **fields: type) -> Layout:
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items()), "tag": tag})


class Record:
    """A structure in memory, inside a function that is being written. A field's name may be a path: `stage.flags`."""

    def __init__(self, code: api.HostFunction, layout: Layout, pointer: str) -> None:
        self.code, self.layout, self.pointer = code, layout, pointer

    @staticmethod
    def new(code: api.HostFunction, layout: Layout, /, count: int = 1, **fields: str | int | Record) -> Record:
        """On the stack, as the first of `count`. All is zero but its tag and those fields."""
        size = ctypes.sizeof(layout) * count
        record = Record(code, layout, code.slot(-(-size // 8)))
        code.call("memset", record.pointer, i32(0), i64(size), result="ptr")
        return record.set(**fields) if layout.tag is None else record.set(sType=layout.tag, **fields)

    def part(self, path: str) -> Record:
        """A field; of an array, its first element."""
        layout, offset = self.layout, 0
        for name in path.split("."):
            layout, offset = dict(layout._fields_)[name], offset + getattr(layout, name).offset
        element = layout._type_ if issubclass(layout, ctypes.Array) else layout
        return Record(self.code, element, self.code.advance(self.pointer, i64(offset)))

    def at(self, number: str) -> Record:
        """In an array that starts with this one."""
        distance = self.code.binary("mul", number, i64(ctypes.sizeof(self.layout)))
        return Record(self.code, self.layout, self.code.advance(self.pointer, distance))

    def address(self, path: str) -> str:
        return self.part(path).pointer

    def __getitem__(self, path: str) -> str:
        field = self.part(path)
        return self.code.load(_SCALARS[field.layout], field.pointer)

    def wide(self, path: str) -> str:
        """A field of 32 bits, as an `i64`."""
        return self.code.convert("zext", self[path], "i64")

    def set(self, **fields: str | int | Record) -> Record:
        """A record stands for its address, and an `i64` is cut to fit."""
        for path, value in fields.items():
            field = self.part(path)
            type = _SCALARS[field.layout]
            if not isinstance(value, str):
                value = value.pointer if isinstance(value, Record) else f"{type} {value}"
            self.code.store(value if value.startswith(type) else self.code.convert("trunc", value, type), field.pointer)
        return self
