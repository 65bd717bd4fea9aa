"""The attributes that mark a function as an offloaded region, and say how to call its code."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ir.core.attributes import StringAttr, from_attribute, to_attribute
from ir.core.codecs import SIZE, SIZES
from ir.core.elements import ElementsAttr
from ir.core.operation import Op
from ir.core.types import HOST
from ir.target.artifacts import Artifact, from_record

BACKEND = "dev.backend"
COMPILED = "dev.compiled"

FIRST_STATUS = -2_000_000_000
"""Regions' failures count up from here through the module, in the range that is reserved for failure sites."""


def backend_of(function: Op) -> str | None:
    """The name of the back end that owns `function`, or None where it is the host's."""
    name = function.attributes.get(BACKEND)
    return name.value if isinstance(name, StringAttr) else None


class Failure(NamedTuple):
    status: int
    place: str
    message: str


@dataclass(frozen=True)
class Compiled:
    """A region's `dev.compiled` record. Regions whose code is equal have one `symbol`, and their own constants."""

    symbol: str
    code: dict[str, Any] = field(repr=False)
    """The artifact's record, which is decoded only when it is linked."""
    constants: tuple[ElementsAttr, ...] = ()
    """Passed after the outputs. Each is stored in the device's memory, once, at load."""
    scratch: int = 0
    alignment: int = 1
    """Of every buffer that the region is given."""
    keeps_state: bool = False
    """Whether `SYMBOL_init` and `SYMBOL_deinit` exist."""
    failures: tuple[Failure, ...] = ()
    listings: dict[str, ElementsAttr] = field(default_factory=dict)
    device: str = HOST
    """The instance that the code was generated for."""
    sizes: tuple[str, ...] = ()
    """The names whose values are passed after the scratch space."""
    temporaries: tuple[int, ...] = ()
    """The sizes of the scratch buffers that are passed one by one, before the block of `scratch` bytes."""

    @property
    def scratch_sizes(self) -> tuple[int, ...]:
        return (*self.temporaries, *[self.scratch] * (self.scratch != 0))

    @cached_property
    def artifact(self) -> Artifact:
        return from_record(self.code)

    @property
    def symbols(self) -> tuple[str, ...]:
        """Every C function that the artifact must define."""
        return tuple(self.symbol + suffix for suffix in (("", "_init", "_deinit") if self.keeps_state else ("",)))

    def store(self, function: Op) -> None:
        function.attributes[COMPILED] = to_attribute(
            {
                "symbol": self.symbol,
                "artifact": self.code,
                "constants": self.constants or None,
                "scratch": SIZE.encode(self.scratch),
                "alignment": self.alignment,
                "keeps_state": self.keeps_state or None,
                "failures": [failure._asdict() for failure in self.failures] or None,
                "listings": self.listings or None,
                "device": None if self.device == HOST else self.device,
                "sizes": self.sizes or None,
                "temporaries": SIZES.encode(self.temporaries) if self.temporaries else None,
            }
        )


def compiled_of(function: Op) -> Compiled | None:
    """The record that `compile-regions` left on `function`, if it has run."""
    if COMPILED not in function.attributes:
        return None
    record = from_attribute(function.attributes[COMPILED])
    try:
        constants, listings = tuple(record.get("constants", ())), dict(record.get("listings", {}))
        sizes = to_attribute([record["scratch"], *record.get("temporaries", ())])
        if SIZES.accepts(sizes) and all(isinstance(each, ElementsAttr) for each in (*constants, *listings.values())):
            scratch, *temporaries = SIZES.decode(sizes)
            return Compiled(
                str(record["symbol"]),
                dict(record["artifact"]),
                constants,
                scratch,
                int(record["alignment"]),
                bool(record.get("keeps_state")),
                tuple(Failure(**failure) for failure in record.get("failures", ())),
                listings,
                str(record.get("device", HOST)),
                tuple(map(str, record.get("sizes", ()))),
                tuple(temporaries),
            )
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise function.error(f"attribute '{COMPILED}' needs a symbol, an artifact, a scratch size and an alignment")
