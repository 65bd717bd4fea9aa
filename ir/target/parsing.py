"""The spellings of a target: a comma list, a tag, and JSON, inline or in a file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ir.support.diagnostics import warn
from ir.support.errors import Error, did_you_mean
from ir.support.files import PathLike, read_bytes
from ir.support.formats import check_version
from ir.support.plugins import Catalogue, note_on_broken_plugins
from ir.target.backend import BACKENDS, COMPOSITE, HOST_KIND, ONNXRUNTIME, RESERVED_NAMES, advice_on_unknown
from ir.target.blame import blaming
from ir.target.host import MACHINES, NATIVE, Host
from ir.target.options import changed_options, configure
from ir.target.target import Entry, Rules, Target

TargetLike = Target | Mapping[str, Any] | PathLike


@dataclass(frozen=True)
class Tag:
    """A short name for a target. A plug-in registers one by assigning it to a top-level name."""

    name: str
    target: str | Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[^\s,:{\[]+", self.name):
            raise Error(f"a tag needs a name with no space, comma, colon or bracket, not {self.name!r}")
        if not isinstance(self.target, str | Mapping):
            raise Error(f"the target of tag '{self.name}' must be a string or a dictionary")


def _tag_name(member: object) -> str | None:
    if not isinstance(member, Tag):
        return None
    if member.name in RESERVED_NAMES or member.name in BACKENDS.built_in or member.name in BACKENDS.from_plugins():
        raise Error(f"tag '{member.name}' has the name of a back end or of a built-in tag")
    return member.name


TAGS: Catalogue[Tag] = Catalogue("tag", {}, _tag_name)


def parse_target(given: TargetLike) -> Target:
    """Check a target in any spelling against the back ends that are installed."""
    if isinstance(given, Target):
        return given
    if not isinstance(given, str | Mapping | os.PathLike):
        raise Error(f"a target is a string, a dictionary or a path, not {type(given).__name__}")
    TAGS.from_plugins()  # A clash of names is an error even where the back end would be found first.
    parts = _Parts()
    parts.add(given)
    return Target(tuple(parts.entries), parts.host or Host(), parts.rules, parts.has_onnxruntime)


def _load_json(text: str | bytes, origin: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as failure:
        raise Error(f"{origin} is not valid JSON: {failure.msg} at line {failure.lineno}:{failure.colno}") from None
    except (ValueError, RecursionError):
        raise Error(f"{origin} is not valid JSON") from None


@dataclass(frozen=True)
class _Common:
    """The keys that every back end has."""

    index: int = 0
    exclude: tuple[str, ...] = ()


@dataclass
class _Parts:
    entries: list[Entry] = field(default_factory=list)
    host: Host | None = None
    rules: Rules = field(default_factory=Rules)
    has_onnxruntime: bool = False
    open_tags: list[str] = field(default_factory=list)

    def add(self, given: Mapping[str, Any] | PathLike) -> None:
        if isinstance(given, Mapping):
            return self.add_object(given)
        text = os.fspath(given).lstrip("\ufeff").strip()
        if text.startswith(("{", "[")):
            return self.add_object(_load_json(text, "the target"))
        if text.endswith(".py"):
            raise Error(f"'{text}' is a plug-in, not a target: pass it with --plugin, and name its back end")
        is_name = "," in text or text in RESERVED_NAMES or not any(mark in text for mark in (".", "/", os.sep))
        if not isinstance(given, str) or text.lower().endswith(".json") or not (is_name or TAGS.find(text)):
            return self.add_object(_load_json(read_bytes(text), f"target file '{text}'"))
        items = [item.strip() for item in text.split(",")]
        if not all(items):
            raise Error(f"target '{text}' has an empty item" if text else "the target is empty")
        if HOST_KIND in items[:-1] and not {*RESERVED_NAMES, ONNXRUNTIME}.issuperset(items[items.index(HOST_KIND) :]):
            warn(f"in target '{text}', '{HOST_KIND}' is tried last: the host is always the last resort")
        for item in items:
            self.add_item(item)

    def add_item(self, item: str) -> None:
        kind, colon, index = item.partition(":")
        if colon and not (index.isascii() and index.isdigit() and len(index) < 10):
            raise Error(f"expected KIND or KIND:INDEX in the target, but found '{item}'")
        self.add_object({"kind": kind, **({"index": int(index)} if colon else {})})

    def add_object(self, data: Any) -> None:
        if isinstance(data, str):
            return self.add_item(data)
        if not isinstance(data, Mapping) or not isinstance(data.get("kind"), str):
            raise Error(f'each part of a JSON target is an object with a "kind", not {json.dumps(data, default=str)}')
        options = dict(data)
        kind = options.pop("kind")
        if kind == COMPOSITE:
            self.add_composite(options)
        elif kind in (HOST_KIND, NATIVE) or kind in MACHINES:
            self.add_host(options if kind == HOST_KIND else {"cpu": kind, **options})
        elif kind == ONNXRUNTIME:
            self.add_onnxruntime(options)
        elif BACKENDS.find(kind):
            self.add_backend(kind, options)
        elif tag := TAGS.find(kind):
            self.add_tag(tag, options)
        else:
            kinds = [*BACKENDS.names(), HOST_KIND]
            hint = advice_on_unknown(kind) or did_you_mean(kind, [*kinds, *TAGS.names(), *MACHINES])
            listing = f"; the kinds are {', '.join(kinds)}, and --plugin FILE.py adds more"
            raise Error(f"unknown target kind '{kind}'{hint or listing}{note_on_broken_plugins()}")

    def add_composite(self, options: dict[str, Any]) -> None:
        check_version("the target", options.pop("version", 1))
        devices, host = options.pop("devices", []), options.pop("host", HOST_KIND)
        if not isinstance(devices, list | tuple):
            raise Error('"devices" of a composite target must be a list')
        for key in options:
            if hint := did_you_mean(str(key), ["devices", "host", "version"]):
                raise Error(f"the target has no option '{key}'{hint}")
        for device in devices:
            self.add_object(device)
        count, had_onnxruntime = len(self.entries), self.has_onnxruntime
        self.add_object(host)
        if len(self.entries) > count or self.has_onnxruntime != had_onnxruntime:
            kind = self.entries[-1].kind if len(self.entries) > count else ONNXRUNTIME
            raise Error(f"the host of a target is '{HOST_KIND}' or a CPU, not the back end '{kind}'")
        self.rules = self.rules.merged(configure(Rules, "the target", options))

    def add_host(self, options: dict[str, Any]) -> None:
        if options.pop("index", 0) != 0:
            raise Error("there is one host, so its index can only be 0")
        host = configure(Host, f"the host '{HOST_KIND}'", options)
        if options and self.host not in (None, host):
            raise Error("the target names two different hosts")
        self.host = host if options else self.host

    def add_onnxruntime(self, options: dict[str, Any]) -> None:
        if options.pop("index", 0) != 0:
            raise Error(f"back end '{ONNXRUNTIME}' runs on the host, so its index can only be 0")
        if options:
            raise Error(f"back end '{ONNXRUNTIME}' has no option '{next(iter(options))}'")
        if self.has_onnxruntime:
            raise Error(f"the target names '{ONNXRUNTIME}' twice")
        self.has_onnxruntime = True

    def add_backend(self, kind: str, options: dict[str, Any]) -> None:
        if self.has_onnxruntime:
            raise Error(f"'{ONNXRUNTIME}' takes only what Graft lacks, so it must come last; put '{kind}' before it")
        shared: dict[str, Any] = {key: options.pop(key) for key in ("index", "exclude") if key in options}
        common = configure(_Common, f"back end '{kind}'", shared)
        entry = Entry(kind, common.index, options, common.exclude)
        backend = entry.backend()
        if common.index < 0:
            raise Error(f"the index of back end '{kind}' cannot be negative")
        if backend.device is None and common.index:
            raise Error(f"back end '{kind}' runs on the host, so there is no '{entry}'")
        with blaming(kind, "taking its options"):
            entry = replace(entry, index=common.index if backend.device else None, options=changed_options(backend))
        if str(entry) in map(str, self.entries):
            raise Error(f"the target names '{entry}' twice")
        self.entries.append(entry)

    def add_tag(self, tag: Tag, options: dict[str, Any]) -> None:
        if options:
            raise Error(f"tag '{tag.name}' takes no '{next(iter(options))}'")
        if tag.name in self.open_tags:
            raise Error(f"tag '{tag.name}' is defined in terms of itself")
        self.open_tags.append(tag.name)
        self.add(tag.target)
        self.open_tags.pop()
