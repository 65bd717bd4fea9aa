"""Runs a program before and after memory is planned."""

from pathlib import Path

import numpy as np

import ir
from ir.analysis.report import report_of
from ir.driver.lowering import lower, module_of
from ir.driver.module import Module, op_of
from ir.driver.options import Options

LATE_DEVICE = Path(__file__).with_name("late_device.py")


def planned(text, options="poison", target=None):
    """The module after `plan-memory`, printed and parsed back."""
    source = ir.parse(text, plugins=[LATE_DEVICE] if target else [])
    buffered = Module(lower(module_of(source), Options(target, 1), until="bufferize"))
    module = ir.run_passes(buffered, f"builtin.module(plan-memory{{{options}}})")
    return module if target else ir.parse(str(module))


def pools(module):
    return {pool["name"]: pool for pool in report_of(op_of(module))["pools"]}


def ops_named(module, name):
    return [op for op in op_of(module).walk() if op.name == name]


def assert_gives(module, inputs, expected, interpret=True):
    """`module` gives exactly `expected`, compiled and in the interpreter. `inputs` are by position."""
    named = {f"arg{position}": np.asarray(value) for position, value in enumerate(inputs)}
    runs = [ir.compile(module).run(named), *([ir.interpret(module, named)] if interpret else [])]
    for outputs in runs:
        for found, wanted in zip(outputs.values(), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)
