"""Printing is a fixed point, and parsing gives back what was printed, bit for bit."""

import math
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from support import random_ir
from support.effort import effort

import ir
from ir import text
from ir.core.attributes import FloatAttr, StringAttr
from ir.core.floats import bits_to_float, float_to_bits
from ir.core.types import F32, FloatType

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
LANGUAGE_PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text("utf-8")


def facts(module):
    """All that a module holds, with each value and block replaced by its position."""
    ops = list(module.walk())
    blocks = [block for op in ops for region in op.regions for block in region.blocks]
    values = [value for op in ops for value in op.results] + [value for block in blocks for value in block.arguments]
    return [value.type for value in values], [
        (
            op.name,
            [values.index(operand) for operand in op.operands],
            [blocks.index(successor) for successor in op.successors],
            [[len(list(block)) for block in region.blocks] for region in op.regions],
            op.attributes,
            getattr(op, "properties", None),
            op.location,
        )
        for op in ops
    ]


@settings(SEEDED, max_examples=effort(15, 60))
@given(random_ir.modules())
def test_module(module):
    for options in (text.PrintOptions(), text.PrintOptions(generic=True, debuginfo=True, hex_larger_than=1)):
        printed = text.to_text(module, options)
        again = text.parse(printed, allow_unregistered=True)
        assert text.to_text(again, options) == printed
    assert facts(again) == facts(module)


@settings(SEEDED, max_examples=effort(100, 400))
@given(random_ir.attributes)
def test_attribute(attribute):
    assert text.parse_attribute(str(attribute), allow_unregistered=True) == attribute


@pytest.mark.parametrize("bits", [0x3F800001, 0x7F800000, 0xFF800000, 0x7FC00000, 0x7F800001, 0x80000000, 1])
def test_f32_keeps_its_bits(bits):
    assert text.parse_attribute(str(FloatAttr(bits, F32))).bits == bits


def test_hex_is_bits():
    assert text.parse_attribute("0x3F800000 : f32").value == 1.0


def test_string_with_escapes():
    attribute = text.parse_attribute(r'"a \"b\"\t\\\n"')
    assert attribute == StringAttr('a "b"\t\\\n') == text.parse_attribute(str(attribute))


@pytest.mark.parametrize(
    "name",
    ["bf16", "f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E5M2", "f8E4M3", "f8E3M4", "f8E4M3FN", "f8E5M2FNUZ",
     "f8E4M3FNUZ", "f8E4M3B11FNUZ", "f8E8M0FNU"],
)  # fmt: skip
def test_narrow_floats_agree_with_ml_dtypes(name):
    type = FloatType(name)
    dtype = getattr(ml_dtypes, "bfloat16" if name == "bf16" else f"float{name[1]}_{name[2:].lower()}")
    patterns = np.arange(0, 1 << type.width, 1 if type.width <= 8 else 37).astype(f"u{type.byte_size}")
    with np.errstate(invalid="ignore"):
        values = patterns.view(dtype).astype(np.float64)
    np.testing.assert_array_equal([bits_to_float(int(bits), type) for bits in patterns], values)
    finite = np.unique(values[np.isfinite(values) & (values != 2.0**-127)])
    between = np.concatenate([finite, (finite[1:] + finite[:-1]) / 2, finite[1:] * 0.75 + finite[:-1] * 0.25])
    between = between.astype(np.float32)
    assert [float_to_bits(float(value), type) for value in between] == between.astype(dtype).view(
        patterns.dtype
    ).tolist()


def test_bf16_rounds_once():
    just_above_a_tie = 1 + 2**-8 + 2**-40
    assert float_to_bits(just_above_a_tie, FloatType("bf16")) == 0x3F81
    assert math.isinf(text.parse_attribute("1.0e39 : bf16").value)


def test_node_names_print_and_positions_do_not():
    module = text.parse(
        '"toy.op"() : () -> () loc(fused["conv"("a.py":1:2), "b.py":3:4, "relu"])', allow_unregistered=True
    )
    assert 'loc(fused["conv", "relu"])' in text.to_text(module)


def test_language_page_examples_parse():
    programs = re.findall(r"```mlir\n(.*?)```", LANGUAGE_PAGE, re.DOTALL)
    tables = LANGUAGE_PAGE[LANGUAGE_PAGE.index("## Types") : LANGUAGE_PAGE.index("## Locations")]
    snippets = [snippet for row in re.findall(r"^\|.*", tables, re.MULTILINE) for snippet in re.findall("`(.*?)`", row)]
    assert len(programs) > 1 and len(snippets) > 30
    for program in programs:
        text.parse(program)
    for snippet in snippets:
        text.parse_attribute(snippet)


@pytest.mark.parametrize(
    "last", ["%c = OP(%b, %a)", "%c = OP(%b, %later)", "%b = OP(%a, %a)", "%c = OP(%a)", "%c = OP(%a, %n)"]
)
def test_a_line_like_an_earlier_one_reads_as_if_it_were_parsed(last):
    """A comment at the end of a line keeps it from the parser's short cut."""
    lines = ["%a = OP(%x, %x)", "%b = OP(%a, %x)", last, "%later = OP(%x, %x)"]
    body = "".join(f"  {line} <{{p = 1}}> {{q}} : (f32, f32) -> f32\n" for line in lines).replace("OP", '"toy.op"')
    source = f'"toy.f"() ({{\n^bb0(%x: f32, %n: i32):\n{body}}}) : () -> ()\n'

    def outcome(source):
        try:
            return text.to_text(text.parse(source, allow_unregistered=True), text.PrintOptions(debuginfo=True))
        except ir.Error as failure:
            return str(failure)

    assert outcome(source) == outcome(source.replace("\n", " // slow\n"))
