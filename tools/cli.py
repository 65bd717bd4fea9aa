"""What the command-line tools share: argument parsing, plug-ins, and how failures are shown."""

from __future__ import annotations

import argparse
import atexit
import errno
import gc
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from ir.support.diagnostics import Diagnostic, DiagnosticError, handling
from ir.support.errors import Error, did_you_mean, failed_allocation
from ir.support.plugins import load_plugin, note_on_broken_plugins
from ir.support.sources import render

_INTERRUPTED, _BROKEN_PIPE = 130, 141
"""What a shell reports for a process that SIGINT or SIGPIPE has ended."""


class UsageError(Error):
    """The command line is wrong."""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: Any, **more: Any) -> None:
        from importlib.metadata import version

        print(f"{parser.prog} (Graft) {version('graft-ir')}")
        parser.exit()


class ArgumentParser(argparse.ArgumentParser):
    """Has `--plugin` and `--version`, takes no abbreviations, and raises `UsageError` with a suggestion."""

    def __init__(self, prog: str, description: str | None = None, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(prog=prog, description=description, allow_abbrev=False, **options)
        self.add_argument(
            "--plugin",
            action="append",
            default=argparse.SUPPRESS,
            metavar="FILE.py",
            help="load back ends, dialects and passes from a Python file; may repeat",
        )
        self.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")

    def error(self, message: str) -> NoReturn:
        if choice := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            message += did_you_mean(choice[1], re.findall(r"[^', ]+", choice[2]))
        raise UsageError(message)

    def flags(self) -> Iterable[str]:
        """Every flag, those of subcommands included."""
        for action in self._actions:
            yield from action.option_strings
            if isinstance(action, argparse._SubParsersAction):
                for command in action.choices.values():
                    yield from command.flags()

    def parse(self, arguments: Sequence[str] | None = None, *, load_plugins: bool = True) -> argparse.Namespace:
        """Parse the command line, and load the plug-ins that it names."""
        arguments = sys.argv[1:] if arguments is None else arguments
        # A subcommand's parser would overwrite the plug-ins named before the subcommand.
        plugins = flag_values(arguments, ["--plugin"])
        options, unknown = self.parse_known_args(arguments)
        for argument in unknown:
            if argument.startswith("-") and argument != "-":
                flag = argument.partition("=")[0]
                raise UsageError(f"unknown flag '{flag}'{did_you_mean(flag, self.flags())}{note_on_broken_plugins()}")
        if unknown:
            raise UsageError(f"unexpected argument '{unknown[0]}'")
        options.plugin = plugins
        for path in plugins if load_plugins else ():
            load_plugin(path)
        return options


def flag_values(arguments: Sequence[str], flags: Sequence[str]) -> list[str]:
    """The values given to any of `flags`, as `--flag=VALUE` or `--flag VALUE`."""
    values = []
    for argument, following in zip(arguments, [*arguments[1:], None], strict=False):
        flag, equals, value = argument.partition("=")
        if flag in flags and equals:
            values.append(value)
        elif flag in flags and following is not None:
            values.append(following)
    return values


def check_not_overwriting(model: str, output: str) -> None:
    if os.path.exists(model) and os.path.exists(output) and os.path.samefile(model, output):
        raise UsageError(f"-o would overwrite the model '{model}'")


def show(diagnostic: Diagnostic, tool: str | None = None) -> None:
    """Print a diagnostic to stderr, with its source line and a caret."""
    print(render(diagnostic, tool), file=sys.stderr)


def _write_alike_everywhere() -> None:
    """On Windows, a pipe or a file would get the local code page, and a carriage return on each line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")


def _is_broken_pipe(failure: OSError) -> bool:
    is_so_on_windows = sys.platform == "win32" and failure.errno == errno.EINVAL and failure.filename is None
    return isinstance(failure, BrokenPipeError) or is_so_on_windows


def run(tool: str, body: Callable[[], int | None]) -> int:
    """Run a tool's `body` and give its exit status. Failures become messages on stderr."""
    # Collecting all modules and IR at exit takes a fifth of a short run. Finalizers, which close devices, still run.
    atexit.register(gc.freeze)
    shown: set[str] = set()

    def show_warning(diagnostic: Diagnostic) -> None:
        # A tool may compile twice, as for --profile.
        if diagnostic.severity != "remark" and str(diagnostic) not in shown:
            shown.add(str(diagnostic))
            show(diagnostic, tool)

    _write_alike_everywhere()
    try:
        with handling(show_warning):
            status = body() or 0
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print(f"{tool}: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except DiagnosticError as failure:
        if failure.diagnostic.location.position or failure.diagnostic.location.text_position:
            show(failure.diagnostic, tool)
            return 1
        message = str(failure)
    except UsageError as failure:
        message = f"{failure}\nTry '{tool} --help'."
    except Error as failure:
        message = str(failure)
    except MemoryError as failure:
        message = f"out of memory{failed_allocation(failure)}"
    except ModuleNotFoundError as failure:
        message = f"this needs the Python package '{failure.name}', which is not installed"
    except OSError as failure:
        if _is_broken_pipe(failure):
            # Python flushes stdout again as it exits, and would report the pipe then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _BROKEN_PIPE
        message = f"{failure.strerror or failure}" + (f": '{failure.filename}'" if failure.filename else "")
    print(f"{tool}: error: {message}", file=sys.stderr)
    return 1
