"""Every message that the verifier or an op's own checks can give has a case in a lit file."""

import ast
import shlex
import sys
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest
from support.opt import ir_opt

import ir.core
from ir.core.operation import Op

SOURCES = Path(ir.core.__file__).parents[1]
LIT = Path(__file__).parents[1] / "lit"
PARTS = ["core", *sorted(f"dialects/{path.stem}" for path in (SOURCES / "dialects").glob("[a-z]*"))]
CHECKS = {"verify", "infer"}
OTHER_HOOKS = {"evaluate", "execute", "simplify", "legalize", "lower", "compute", "element"}


def files_of(part):
    return sorted((SOURCES / part).rglob("*.py")) or [SOURCES / f"{part}.py"]


def messages_of(part):
    """The place and the text of each `.error(...)` that a check can reach, going by the names of functions."""
    functions = defaultdict(list)
    for path in files_of(part):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.FunctionDef):
                functions[node.name].append((path, node))
    pending, seen, messages = list(CHECKS), CHECKS | OTHER_HOOKS, {}
    while pending:
        for path, function in functions[pending.pop()]:
            for node in ast.walk(function):
                name = getattr(node, "id", None) or getattr(node, "attr", None)
                if name in functions and name not in seen:
                    seen.add(name)
                    pending.append(name)
                if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "error":
                    messages[path, node.lineno] = ast.unparse(node.args[0])
    return messages


@pytest.fixture(scope="module")
def given():
    """Where each error of an op comes from, over the lit files that expect diagnostics."""
    places, original = set(), Op.error

    def error(op, message):
        caller = sys._getframe(1)
        places.add((Path(caller.f_code.co_filename), caller.f_lineno))
        return original(op, message)

    with mock.patch.object(Op, "error", error):
        for path in sorted([*LIT.glob("core/*.mlir"), *LIT.glob("dialects/*/*.mlir")]):
            for line in path.read_text().splitlines():
                if line.startswith("// RUN: ir-opt %s") and "verify-diagnostics" in line:
                    ir_opt(
                        path, *shlex.split(line.partition("%s")[2].partition("|")[0].replace("%S", str(path.parent)))
                    )
    return places


@pytest.mark.parametrize("part", PARTS)
def test_every_message_has_a_case(part, given):
    untested = [
        f"{path.name}:{line}: {text}" for (path, line), text in messages_of(part).items() if (path, line) not in given
    ]
    assert not untested, "\n".join(untested)


def test_messages_are_found_through_helpers():
    messages = messages_of("dialects/scf").values()
    assert any("expects {what}" in text for text in messages)
    assert not any("cannot run" in text for text in messages)
