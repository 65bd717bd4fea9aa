"""A model's names as C identifiers, comments and strings."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from ir.support.errors import Error

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
"""
_MACROS = "I L_tmpnam P_tmpdir complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix"
_RESERVED = frozenset((_KEYWORDS + _MACROS).split())
_MAY_BE_RESERVED = re.compile(r"[A-Z][A-Z0-9_]{2,}|\w+_t|(PRI|SCN)[a-zX]\w+")
"""What looks like a macro or a type of the C library."""

_SYSTEM_NAMES = """
    alloca assert c complex ctype dl endian errno fcntl features fenv float gcc inttypes iso646 limits locale m malloc
    math newlib pthread rt sched setjmp signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string
    strings tgmath threads time uchar unistd wchar wctype
"""
"""With its folder on the search path, NAME.h or libNAME.a would hide the C library's own."""

_LONGEST_IDENTIFIER = 48
_LONGEST_TEXT = 500


def check_library_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise Error(
            f"'{name}' cannot name a C library: it must be a letter, then at most 99 letters, digits or underscores"
        )
    if name in _SYSTEM_NAMES.split():
        raise Error(f"'{name}' cannot name a C library: its files would hide the system's; try '{name}_model'")


def _legal(name: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[-_LONGEST_IDENTIFIER:].strip("_")
    if not stem[:1].isalpha():
        stem = f"n{stem}"
    return f"{stem}_" if stem in _RESERVED or _MAY_BE_RESERVED.fullmatch(stem) else stem


def macro_stem(identifier: str) -> str:
    return identifier.rstrip("_").upper()


def identifiers(names: Sequence[str]) -> list[str]:
    """A field for each name, legal in C and C++, and with a distinct `macro_stem`. A legal name stays if it can."""
    fields = [_legal(name) for name in names]
    taken: set[str] = set()
    for position in sorted(range(len(names)), key=lambda at: fields[at] != names[at]):
        stem, count = fields[position].rstrip("_"), 1
        while macro_stem(fields[position]) in taken:
            count += 1
            fields[position] = _legal(f"{stem[: _LONGEST_IDENTIFIER - 8]}_{count}")
        taken.add(macro_stem(fields[position]))
    return fields


def in_comment(text: str) -> str:
    """Quoted ASCII that can neither end a comment, start one, nor hold a trigraph."""
    return json.dumps(text[:_LONGEST_TEXT]).replace("*", "\\u002a").replace("?", "\\u003f")


def size_in_comment(formula: str) -> str:
    """Its operators have spaces round them. A star or a question mark without is part of a name."""
    return in_comment(formula)[1:-1].replace(" \\u002a ", " * ")


def c_string(text: str) -> str:
    data = text[:_LONGEST_TEXT].encode(errors="replace")
    return '"' + re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % match[0][0], data).decode() + '"'
