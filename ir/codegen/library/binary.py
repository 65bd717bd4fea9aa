"""Just enough of ELF and `ar` to make a static library, so that a model for the host alone needs no toolchain."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import NamedTuple

from ir.codegen.llvm.module import Weight
from ir.support.errors import Error
from ir.support.rounding import round_up

_PROGRAM_DATA, _SYMBOL_TABLE, _STRING_TABLE = 1, 2, 3
_ALLOCATED = 2
_GLOBAL_OBJECT = 0x11
_HIDDEN = 2


class _ElfFormat(NamedTuple):
    """The little-endian records of one ELF class."""

    header: struct.Struct
    section: struct.Struct
    symbol: struct.Struct


_ELF32 = _ElfFormat(struct.Struct("<16sHHIIIIIHHHHHH"), struct.Struct("<10I"), struct.Struct("<IIIBBH"))
_ELF64 = _ElfFormat(struct.Struct("<16sHHIQQQIHHHHHH"), struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ"))


def _format_of(code: bytes) -> _ElfFormat:
    if code[:6] not in (b"\x7fELF\x01\x01", b"\x7fELF\x02\x01"):
        raise Error("a C library can only be made of little-endian ELF objects")
    return _ELF32 if code[4] == 1 else _ELF64


def data_object(weights: Mapping[str, Weight], like: bytes, visible: bool = False) -> bytes:
    """An object that defines `weights` as read-only data, for the same machine as the object `like`."""
    elf = _format_of(like)
    names = bytearray(b"\0.rodata\0.symtab\0.strtab\0.note.GNU-stack\0")
    symbols = bytearray(elf.symbol.size)
    pieces: list[bytes | memoryview] = []
    size, visibility = 0, 0 if visible else _HIDDEN
    for name, (array, alignment) in weights.items():
        padding = -size % alignment
        place, kind = (size + padding, array.nbytes), (_GLOBAL_OBJECT, visibility, 1)
        symbols += elf.symbol.pack(len(names), *(place + kind if elf is _ELF32 else kind + place))
        names += name.encode() + b"\0"
        pieces += [bytes(padding), array.reshape(-1).view("u1").data]
        size += padding + array.nbytes
    pieces.append(bytes(-size % 8))
    names += bytes(-len(names) % 8)
    data_at = 64
    symbols_at = data_at + round_up(size, 8)
    names_at = symbols_at + len(symbols)
    alignment = max(weight.alignment for weight in weights.values())
    sections = [
        (0,) * 10,
        (names.index(b".rodata"), _PROGRAM_DATA, _ALLOCATED, 0, data_at, size, 0, 0, alignment, 0),
        (names.index(b".symtab"), _SYMBOL_TABLE, 0, 0, symbols_at, len(symbols), 3, 1, 8, elf.symbol.size),
        (names.index(b".strtab"), _STRING_TABLE, 0, 0, names_at, len(names), 0, 0, 1, 0),
        # Without this note, linkers make the stack executable.
        (names.index(b".note"), _PROGRAM_DATA, 0, 0, data_at, 0, 0, 0, 1, 0),
    ]
    identity, kind, machine, version, _, _, _, flags, *_ = elf.header.unpack_from(like)
    table = (elf.section.size, len(sections), 3)
    header = elf.header.pack(
        identity, kind, machine, version, 0, 0, names_at + len(names), flags, elf.header.size, 0, 0, *table
    )
    return b"".join([header.ljust(data_at, b"\0"), *pieces, symbols, names, *(elf.section.pack(*s) for s in sections)])


def defined_symbols(code: bytes) -> list[bytes]:
    """The names that an object offers to others."""
    elf = _format_of(code)
    header = elf.header.unpack_from(code)
    sections = [elf.section.unpack_from(code, header[6] + number * elf.section.size) for number in range(header[12])]
    found = []
    for _, kind, _, _, start, size, strings, *_ in sections:
        if kind == _SYMBOL_TABLE:
            for name, *rest in elf.symbol.iter_unpack(code[start : start + size]):
                binding_and_type, _, section = rest[2:] if elf is _ELF32 else rest[:3]
                if binding_and_type >> 4 and section:
                    at = sections[strings][4] + name
                    found.append(code[at : code.index(0, at)])
    return found


def archive(objects: Mapping[str, bytes]) -> bytes:
    """A GNU archive with a symbol index, and with no dates or owners, so that equal input gives equal bytes."""

    def member(name: str, data: bytes) -> list[bytes]:
        return [f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode(), data, b"\n" * (len(data) % 2)]

    long_names, members = b"", []
    for name, code in objects.items():
        members.append(member(f"/{len(long_names)}", code))
        long_names += name.encode() + b"/\n"
    symbols = [defined_symbols(code) for code in objects.values()]
    count = sum(map(len, symbols))
    names = b"".join(name + b"\0" for offered in symbols for name in offered)
    name_table = member("//", long_names)
    position = 8 + sum(map(len, member("/", bytes(4 + 4 * count) + names) + name_table))
    positions = []
    for offered, parts in zip(symbols, members, strict=True):
        positions += [position] * len(offered)
        position += sum(map(len, parts))
    if position >= 2**32:
        raise Error(f"the library would take {position} bytes, and an archive holds at most 4 GiB")
    index = member("/", struct.pack(f">{1 + count}I", count, *positions) + names)
    return b"".join([b"!<arch>\n", *index, *name_table, *(part for parts in members for part in parts)])
