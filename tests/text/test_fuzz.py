"""Mutations of the lit files only ever give a diagnostic, or a module that prints and parses back."""

import os
import random
import re
from pathlib import Path

from support.effort import effort

import ir
from ir import text
from ir.support.diagnostics import DiagnosticError
from ir.support.sources import render
from ir.text.roundtrip import check_round_trip

ROUNDS = int(os.environ.get("IR_FUZZ_ROUNDS", effort(700, 2500)))
TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[%@^#!]?[A-Za-z_0-9$.]+|->|\s+|.')
ODDITIES = ["0", "-1", "?", "9" * 30, "0x", "1.0e999", "\0", *'"\\é', "{-#", "#-}", "//", "loc(", "[]", "{}", "()"]


def corpus():
    tests = Path(__file__).parents[1]
    files = sorted([*(tests / "lit").rglob("*.mlir"), *(tests / "codegen" / "programs").glob("*.mlir")])
    parts = [
        re.sub(r"(?m)^\s*//.*\n", "", part) for file in files for part in file.read_text("utf-8").split("// -----")
    ]
    return [TOKEN.findall(part) for part in parts if 0 < len(part) < 6000]


def mutate(tokens, donor, chance):
    tokens = list(tokens)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at = chance.choice([at for at, token in enumerate(tokens) if not token.isspace()] or [0])
        old = "".join(tokens[at : at + 1])
        # A token of the same kind gets past the grammar, and so reaches the checks behind it.
        alike = [token for token in tokens + donor if token[:1] == old[:1] or (token.isalnum() and old.isalnum())]
        match chance.randrange(8):
            case 0:
                del tokens[at : at + chance.choice([1, 1, 2, 3, 8])]
            case 1:
                tokens[at:at] = tokens[at : at + chance.randrange(1, 8)]
            case 2:
                tokens[at : at + chance.randrange(2)] = [chance.choice(ODDITIES + donor[:40])]
            case 3:
                tokens[at : at + 1] = [
                    re.sub(r"\d+", lambda _: chance.choice(ODDITIES[:4] + list("123")), old, count=1)
                ]
            case _:
                tokens[at : at + 1] = [chance.choice(alike or ODDITIES)]
    return "".join(tokens)


def fault_in(source):
    """None if the parser behaves, and whether it took the source."""
    try:
        module = text.parse(source, allow_unregistered=True)
    except DiagnosticError as failure:
        leak = re.search(r"__ANON|\b[A-Z]+_OP\b|LPAR|RBRACE|\$END", render(failure.diagnostic))
        return leak and f"a terminal's name in: {failure}", False
    except ir.Error:
        return None, False
    check_round_trip(module)
    return None, True


def test_mutated_lit_files():
    samples, chance, accepted = corpus(), random.Random(int(os.environ.get("IR_FUZZ_SEED", 0))), 0
    for _ in range(ROUNDS):
        source = mutate(chance.choice(samples), chance.choice(samples), chance)
        try:
            fault, was_accepted = fault_in(source)
            assert not fault
        except Exception as crash:
            crash.add_note(f"The input:\n{source}")
            raise
        accepted += was_accepted
    assert ROUNDS // 100 < accepted < ROUNDS // 2
