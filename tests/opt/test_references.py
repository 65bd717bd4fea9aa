"""The generated pages match the definitions."""

import runpy
from pathlib import Path

from ir.core.dialect import DIALECTS, Dialect, find_op
from ir.core.fields import attribute
from ir.core.operation import Op
from ir.text.reference import describe_op


def test_pages_are_current():
    for path, content in runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate.py"))["pages"]().items():
        assert path.read_text("utf-8") == content, "run `python docs/generate.py`"


def test_every_op_has_its_own_description():
    kinds = [kind for name in DIALECTS.names() for kind in DIALECTS.get(name).ops.values()]
    assert [kind.name for kind in kinds if not kind.__doc__] == []


def test_an_attribute_is_described_by_the_string_under_it():
    assert "- `scratch`: Bytes of working space, for each thread." in describe_op(find_op("rt.launch"))


def test_an_op_without_source_is_described_all_the_same():
    members = {"__module__": "gone", "count": attribute(int)}
    kind = Dialect("toy").op("repeat")(type("Repeat", (Op,), members))
    assert "| `count` | attribute | an integer |" in describe_op(kind)
