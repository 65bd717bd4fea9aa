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
    return ir.run_passes(buffered, f"builtin.module(plan-memory{{{options}}})")


def pools(module):
    return {pool["name"]: pool for pool in report_of(op_of(module))["pools"]}


def assert_gives(module, inputs, expected, interpret=True):
    """`module` gives exactly `expected`, compiled and in the interpreter."""
    runs = [ir.compile(module).run(inputs), *([ir.interpret(module, inputs)] if interpret else [])]
    for outputs in runs:
        for found, wanted in zip(outputs.values(), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)
