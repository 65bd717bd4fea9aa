"""Targets in every spelling, and the plug-ins that they name."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from support.accelerators import backend, graph, lowered, regions

import ir
from ir import api
from ir.support import plugins
from ir.target.parsing import parse_target
from ir.target.target import target_of
from ir.tools.backend.listing import list_backends


@dataclass(frozen=True)
class Tuned(api.Backend):
    name = "tuned"
    tile: int = 16
    gain: float = 1.0
    mode: Literal["fast", "exact"] = "exact"
    banks: tuple[str, ...] = ()
    label: str | None = None


@pytest.fixture(autouse=True)
def _backends(plug):
    plug(Tuned, backend("sim", api.nn.Add), api.Tag("board", "sim:0,sim:1,cortex-m4"), api.Tag("loop", "c,loop"))


COMPOSITE = {"kind": "composite", "host": {"kind": "llvm"}, "devices": [{"kind": "sim", "index": 0}, {"kind": "c"}]}


def test_spellings_agree(tmp_path):
    file = tmp_path / "target.json"
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(COMPOSITE, indent=1).replace("\n", "\r\n").encode())
    spellings = ["sim,c", " sim:0 , c , llvm", "sim,c:0,native", json.dumps(COMPOSITE), COMPOSITE, file, str(file)]
    for spelling in spellings:
        assert json.loads(parse_target(spelling).to_json()) == COMPOSITE, spelling


@pytest.mark.parametrize(
    ("given", "short"),
    [
        ("llvm", "llvm"),
        ("aarch64", "aarch64"),
        ("c,znver3", "c,znver3"),
        ("cortex-m55,c", "c,cortex-m55"),
        ("board", "sim:0,sim:1,cortex-m4"),
        ("c,board,llvm", "c,sim:0,sim:1,cortex-m4"),
        ('{"kind": "llvm", "cpu": "haswell"}', "haswell"),
        ('{"kind": "tuned", "tile": 16}', "tuned,llvm"),
    ],
)
def test_short_form(given, short):
    assert str(parse_target(given)) == short


def test_options_are_typed_and_reach_the_back_end():
    options = {"tile": 8, "gain": 2, "mode": "fast", "banks": ["a", "b"], "label": "x"}
    target = parse_target({"kind": "tuned", **options})
    assert target.entries[0].backend() == Tuned(8, 2.0, "fast", ("a", "b"), "x")
    assert parse_target(target.to_json()) == target == target_of(lowered(graph("return x"), target, "partition"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("simm", "unknown target kind 'simm'; did you mean 'sim'"),
        ("zzz,llvm", "unknown target kind 'zzz'; the kinds are c, "),
        ("", "the target is empty"),
        ("c,,llvm", "has an empty item"),
        ("sim:x", "expected KIND or KIND:INDEX in the target, but found 'sim:x'"),
        ("sim:-1", "expected KIND or KIND:INDEX"),
        ("c:1", "back end 'c' runs on the host, so there is no 'c:1'"),
        ("sim,sim:0", "names 'sim:0' twice"),
        ("llvm:1", "there is one host"),
        ("aarch64,cortex-m4", "two different hosts"),
        ("board:1", "tag 'board' takes no 'index'"),
        ("loop", "tag 'loop' is defined in terms of itself"),
        ("absent.json", "cannot read 'absent.json'"),
        ('{"kind": "c"', "the target is not valid JSON: .* at line 1:13"),
        ("[1]", 'an object with a "kind"'),
        ('{"devices": []}', 'an object with a "kind"'),
        (7, "a target is a string, a dictionary or a path, not int"),
        ({"kind": "composite", "devices": "c"}, "must be a list"),
        ({"kind": "composite", "device": []}, "no option 'device'; did you mean 'devices'"),
        ({"kind": "composite", "host": {"kind": "c"}}, "not the back end 'c'"),
        ({"kind": "composite", "fallback": "no"}, "option 'fallback' of the target must be true or false, not \"no\""),
        ({"kind": "composite", "pins": ["a"]}, "must be an object, each value a string"),
        ({"kind": "llvm", "cpu": "znver33"}, "unknown CPU 'znver33'; did you mean 'znver3'"),
        ({"kind": "c", "tile": 1}, "back end 'c' has no option 'tile'; it takes none"),
        ({"kind": "sim", "index": -1}, "cannot be negative"),
        ({"kind": "sim", "index": "0"}, "option 'index' of back end 'sim' must be an integer"),
        ({"kind": "tuned", "tiles": 1}, "no option 'tiles'; did you mean 'tile'"),
        ({"kind": "tuned", "tile": True}, "option 'tile' of back end 'tuned' must be an integer, not true"),
        ({"kind": "tuned", "mode": "slow"}, 'must be one of "fast", "exact", not "slow"'),
        ({"kind": "tuned", "banks": [1]}, "must be a list, each item a string"),
        ({"kind": "tuned", "label": 1}, "must be a string or null"),
    ],
)
def test_bad_target(given, message):
    with pytest.raises(ir.Error, match=message):
        parse_target(given)


def test_host_before_a_back_end_warns():
    with pytest.warns(UserWarning, match="'llvm' is tried last"):
        assert str(parse_target("llvm,c")) == "c,llvm"


def test_conflict_with_the_module():
    module = ir.run_passes(graph("a = add x x; return a"), "partition{target=sim pin=a=sim}")
    assert regions(ir.compile(module, "sim:0,llvm").report) == regions(ir.compile(module).report) == [["a"]]
    for other in ("c", "llvm", "sim,haswell", {"kind": "composite", "devices": ["sim"], "exclude": ["a"]}):
        with pytest.raises(ir.Error, match="conflicts with"):
            ir.compile(module, other)


def test_back_ends_come_too_late_for_a_lowered_module():
    with pytest.raises(ir.Error, match="conflicts with 'llvm'"):
        ir.compile(ir.run_passes(graph("a = add x x; return a"), "fuse"), "c")


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (backend("c"), "redefines the built-in back end 'c'"),
        (backend("sim"), "back end 'sim' is defined by both"),
        (backend("llvm"), "cannot be called 'llvm'"),
        (backend("my-npu"), "back end 'my-npu' needs a name of letters"),
        (api.Tag("sim", "c"), "tag 'sim' has the name of a back end"),
    ],
)
def test_name_clash(plug, member, message):
    plug(member)
    with pytest.raises(ir.Error, match=message):
        parse_target("sim")


def test_two_devices_with_one_name(plug):
    plug(backend("other", device=backend("sim").device))
    with pytest.raises(ir.Error, match="back ends 'sim' and 'other' each define a device 'sim'"):
        ir.compile(graph("return x"), "sim,other")


def test_failed_import_names_the_file_and_line(tmp_path):
    (file := tmp_path / "broken.py").write_text("from ir import api\nimport no_such_driver\n")
    with pytest.raises(ir.Error, match=r"broken.py' failed to load at line 2: ModuleNotFoundError"):
        api.load_plugin(file)


def test_entry_point(tmp_path, monkeypatch):
    (tmp_path / "found_by_entry.py").write_text("from ir import api\nclass Found(api.Backend):\n    name = 'found'\n")
    (info := tmp_path / "found-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: found\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ir.plugins]\nfound = found_by_entry\nbroken = no_such_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins._Loaded.installed_were_searched = False
    assert str(parse_target("found")) == "found,llvm"
    reason = "plug-in 'broken' failed to load: ModuleNotFoundError: No module named 'no_such_module'"
    for name in ("broken", "what_it_defines"):
        with pytest.raises(ir.Error, match=reason):
            parse_target(name)
    with pytest.raises(ir.Error, match=reason):
        ir.parse("its.op : () -> ()")
    assert re.search(f"found .* ready\n(.*\n)*broken .* {reason}", list_backends())


def test_every_public_name_is_in_the_reference():
    page = (Path(__file__).parents[2] / "docs" / "backends.md").read_text()
    assert set(re.findall(r"\bapi\.(\w+)", page)) == set(api.__all__)


def test_default_target_imports_no_back_end():
    script = (
        "import sys, ir\n"
        "ir.compile(ir.parse('func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }'))\n"
        "print([name for name in sys.modules if name.startswith(('ir.backends', 'ir.kernels.gpu'))])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
