"""The generated pages match the definitions."""

import runpy
from pathlib import Path

from ir.core.dialect import DIALECTS


def test_pages_are_current():
    for path, content in runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate.py"))["pages"]().items():
        assert path.read_text("utf-8") == content, "run `python docs/generate.py`"


def test_every_op_has_its_own_description():
    kinds = [kind for name in DIALECTS.names() for kind in DIALECTS.get(name).ops.values()]
    assert [kind.name for kind in kinds if not kind.__doc__] == []
