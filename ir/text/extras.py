"""What a file holds beside its ops and Graft doesn't model, kept with the module so that it prints again."""

from __future__ import annotations

from typing import NamedTuple

from ir.core.attributes import Attribute
from ir.core.operation import Op
from ir.core.types import Type

Resources = dict[tuple[str, str], dict[str, str]]
"""The `{-# ... #-}` trailer: by section and group, each key's literal."""

BLOBS = ("dialect_resources", "builtin")
REPRODUCER = ("external_resources", "mlir_reproducer")


class Extras(NamedTuple):
    aliases: dict[str, Attribute | Type]
    """The text of another dialect's type or attribute may name them."""
    resources: Resources


def attach(module: Op, extras: Extras) -> None:
    vars(module)["extras"] = extras


def extras_of(module: Op) -> Extras:
    found: Extras = vars(module).get("extras") or Extras({}, {})
    return found
