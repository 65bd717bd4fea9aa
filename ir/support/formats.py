"""The version of all that Graft stores for a later release to read: text, weights, targets and shared libraries."""

from __future__ import annotations

from ir.support.errors import Error

FORMAT_VERSION = 2
"""Raise it when an older release would misread what this one writes, and add samples to tests/formats."""


def version_fault(what: str, version: object) -> str | None:
    """Why `what` cannot be read, if it cannot."""
    if type(version) is int and 1 <= version <= FORMAT_VERSION:
        return None
    return f"{what} has format version {version!r}, and this Graft reads up to {FORMAT_VERSION}"


def check_version(what: str, version: object) -> None:
    if fault := version_fault(what, version):
        raise Error(fault)
