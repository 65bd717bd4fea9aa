"""`ir-backend new`."""

from __future__ import annotations

import shlex
import sys
from importlib.metadata import packages_distributions
from importlib.resources import files
from pathlib import Path
from string import Template

from ir.support.errors import Error
from ir.support.files import write_atomically
from ir.target.backend import BACKENDS, NAME, RESERVED_NAMES
from ir.target.parsing import TAGS


def write_plugin(name: str, folder: Path) -> str:
    """Write the plug-in and its test, and say what to do next."""
    if not NAME.fullmatch(name):
        raise Error(f"'{name}' can't name a back end: start with a letter, and use letters, digits and underscores")
    if name in RESERVED_NAMES or BACKENDS.find(name) or TAGS.find(name):
        raise Error(f"the name '{name}' is taken; see ir-backend list")
    if name in {*sys.stdlib_module_names, *packages_distributions(), "ir"}:
        raise Error(f"'{name}.py' would hide the Python module of that name; choose another")
    plugin, test = folder / f"{name}.py", folder / f"test_{name}.py"
    for path in (plugin, test):
        if path.exists():
            raise Error(f"'{path}' exists already")
    folder.mkdir(parents=True, exist_ok=True)
    fields = {"name": name, "Name": name.title().replace("_", "") + "Backend"}
    for path, template in ((plugin, "plugin.py.template"), (test, "test.py.template")):
        write_atomically(path, Template(files(__package__).joinpath(template).read_text("utf-8")).substitute(fields))
    flag = f"--plugin {shlex.quote(str(plugin))}"
    return (
        f"Wrote {plugin} and {test}. Try:\n"
        f"  ir-backend check {name} {flag}\n"
        f"  ir-run MODEL --target {name} {flag} --random-inputs --explain --check\n"
        f"  pytest {shlex.quote(str(test))}\n"
    )
