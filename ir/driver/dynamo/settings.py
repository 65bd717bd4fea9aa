"""The `options` of `torch.compile`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from typing import Any

import torch

from ir.driver.options import Options
from ir.driver.source import load_plugins
from ir.support.errors import Error, did_you_mean, either
from ir.support.files import PathLike
from ir.target.parsing import parse_target


@dataclass(frozen=True)
class Settings:
    target: Any = None
    threads: int | None = None
    plugins: Iterable[PathLike] = ()
    explain: bool = False
    freezing: bool = True

    @staticmethod
    def checked(options: Mapping[str, Any]) -> Settings:
        """Loads the plug-ins."""
        known = [field.name for field in fields(Settings)]
        for name, value in options.items():
            if name not in known:
                hint = did_you_mean(str(name), known) or f"; it takes {either(known)}"
                raise Error(f"the back end 'graft' has no option {name!r}{hint}")
            if name in ("explain", "freezing") and not isinstance(value, bool):
                raise Error(f"the option '{name}' is True or False, not {value!r}")
        given = Settings(**options)
        load_plugins(given.plugins)
        checked = Options(given.target, torch.get_num_threads() if given.threads is None else given.threads)
        return replace(given, target=checked.target_json(), threads=checked.threads)

    def target_for(self, nodes: Collection[str], layers: Collection[str]) -> str | None:
        """For a graph with these nodes. A selector of the model's other `layers` is left to their graphs."""

        def selects(selector: str, names: Collection[str]) -> bool:
            return any(fnmatchcase(name, selector) or name.startswith(f"{selector}.") for name in names)

        def kept(selectors: Iterable[str]) -> tuple[str, ...]:
            return tuple(each for each in selectors if selects(each, nodes) or not selects(each, layers))

        if self.target is None:
            return None
        target = parse_target(self.target)
        pins = {selector: target.rules.pins[selector] for selector in kept(target.rules.pins)}
        rules = replace(target.rules, pins=pins, exclude=kept(target.rules.exclude))
        entries = tuple(replace(entry, exclude=kept(entry.exclude)) for entry in target.entries)
        return replace(target, entries=entries, rules=rules).to_json()
