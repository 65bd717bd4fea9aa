"""Each slip that a back end's author may make gets an error that names it."""

import sys
from dataclasses import make_dataclass

import numpy as np
import pytest
from support.accelerators import backend, device, graph

import ir
from ir import api
from ir.api import nn

X = np.array([-1, 0.5, 1, 2], np.float32)


class Tidy(api.Pass):
    def run(self, module):
        raise KeyError("tile")


def returning(make):
    return {"device": None, "codegen": lambda self, region: make(region)}


def needs_libsim(region):
    raise api.Error("install libsim")


def forgets_its_index(self, index=0):
    pass


SLIPS = {
    "patterns_lack_a_comma": ({"patterns": api.pattern("neg", nn.Neg)}, "'patterns' .* must be a tuple of api.pattern"),
    "patterns_are_classes": ({"patterns": (nn.Neg,)}, "'patterns' of back end 'sim' must be a tuple of api.pattern"),
    "patterns_are_a_method": ({"patterns": lambda self: ()}, "'patterns' .* an attribute or a property, not a method"),
    "pass_is_a_class": ({"passes": (Tidy,)}, "'passes' .* must be a tuple of api.Pass instances"),
    "pass_crashes": ({"passes": (Tidy(),)}, r"running its passes on @sim_region0: KeyError: 'tile' \(.*plugins.py:\d+"),
    "pools_are_a_string": ({"pools": "sram"}, "'pools' of back end 'sim' must be a tuple of names, not 'sram'"),
    "estimate_is_text": ({"estimate": lambda self, match: "1us"}, "'estimate' .* seconds or None, not '1us'"),
    "estimate_is_nan": ({"estimate": lambda self, match: float("nan")}, "'estimate' .* seconds or None, not nan"),
    "review_gives_matches": ({"review": lambda self, matches: matches}, "'review' .* must give pairs"),
    "missing_gives_a_flag": ({"missing": lambda self: True}, "'missing' .* None or what to install, not True"),
    "instance_is_none": ({"instance": lambda self, index: None}, "'instance' of back end 'sim' must return a Device"),
    "device_is_a_name": ({"device": "opencl"}, r"must be a subclass of api.Device; api.device_of\(NAME\)"),
    "device_drops_its_index": ({"device": device("sim", __init__=forgets_its_index)}, "must pass its index on"),
    "flag_is_a_method": ({"device": device("sim", own_memory=lambda self: False)}, "'own_memory' .* not a method"),
    "hooks_are_a_string": ({"device": device("sim", hooks="wait")}, "'hooks' of device sim:0 must be a tuple of names"),
    "hooks_with_no_driver": ({"device": device("sim", own_memory=False, hooks=("wait",))}, "but has no driver"),
    "statuses_by_name": ({"device": device("sim", statuses={"busy": 1})}, "'statuses' .* from integers to strings"),
    "prefix_is_not_c": ({"device": device("sim", prefix="a-b")}, "'prefix' of device sim:0 must be a C identifier"),
    "c_on_simulated_memory": (
        {"codegen": lambda self, region: api.CSource(region.c_function([]))},
        "the memory of sim:0 is simulated in Python",
    ),
    "library_is_absent": (
        {"missing": lambda self: "install libsim", **returning(needs_libsim)},
        "^back end 'sim' can't run here: install libsim$",
    ),
    "no_codegen": ({"codegen": api.Backend.codegen}, "back end 'sim' defines no codegen method"),
    "codegen_exits": (returning(lambda region: sys.exit()), "generating code for @sim_region0: SystemExit "),
    "crash_in_a_library": (returning(lambda region: np.stack([])), r"ValueError: .*test_faulty_plugins.py:\d+\)"),
    "source_is_a_list": (returning(lambda region: api.CSource(["int x;"])), "must be one string, not list"),
    "needs_a_string": (returning(lambda region: api.CSource("", needs=["m"])), "each of 'needs' must be a CSource"),
    "negative_scratch": (returning(lambda region: region.scratch(-4)), "scratch space cannot have -4 bytes"),
    "no_function": (returning(lambda region: api.PythonFunction(3)), "a PythonFunction with no function"),
    "function_takes_too_few": (
        returning(lambda region: api.PythonFunction(lambda x: -x)),
        "back end 'sim' failed while running @sim_region0: TypeError",
    ),
    "function_returns_its_result": (
        returning(lambda region: api.PythonFunction(lambda x, y: -x)),
        "must write into its outputs, not return a new array",
    ),
    "function_writes_its_input": (
        returning(lambda region: api.PythonFunction(lambda x, y: np.negative(x, out=x))),
        "running @sim_region0: ValueError: .*read-only",
    ),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_slip_is_named(plug, slip):
    members, message = SLIPS[slip]
    plug(backend("sim", nn.Neg, **members))
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph("a = neg x; return a"), "sim")(X)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ([("index", int, 0)], {}, "cannot have an option 'index': every target has that key"),
        ([("tile", set[int], None)], {"tile": [1]}, r"an option cannot have the type set\[int\]"),
        ([("tile", "Tile", None)], {"tile": 1}, "failed while taking its options: NameError"),
    ],
)
def test_badly_declared_option(plug, fields, options, message):
    plug(make_dataclass("Sim", fields, bases=(api.Backend,), namespace={"name": "sim", "__module__": __name__}))
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph("a = neg x; return a"), {"kind": "sim", **options})


def test_options_need_a_dataclass(plug):
    class Sim(api.Backend):
        name = "sim"
        tile: int = 4

    plug(Sim)
    with pytest.raises(ir.Error, match="has no option 'tile'; it takes none, since its class is not a dataclass"):
        ir.compile(graph("a = neg x; return a"), {"kind": "sim", "tile": 8})


@pytest.mark.parametrize(
    ("links", "check", "message"),
    [
        (["nn.neg"], None, "made of op classes, such as api.nn.Add, not 'nn.neg'"),
        ([nn.Neg, returning], None, "not a function: write check=returning"),
        ([nn.Neg], True, "must be a function of a match, not True"),
        ([], None, "at least one op class"),
    ],
)
def test_bad_pattern(links, check, message):
    with pytest.raises(ir.Error, match=message):
        api.pattern("neg", *links, check=check)


@pytest.mark.parametrize(("name", "target"), [("a,b", "c"), (3, "c"), ("board", ["c"])])
def test_bad_tag(name, target):
    with pytest.raises(ir.Error, match="tag"):
        api.Tag(name, target)


def test_unknown_kind_points_at_the_likely_slip(plug, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "acme.py").write_text("from ir import api\nclass Acme(api.Backend): pass\n")
    module = graph("a = neg x; return a")
    with pytest.raises(ir.Error, match=r"unknown target kind 'acme'; to load 'acme.py', add --plugin acme.py"):
        ir.compile(module, "acme")
    with pytest.raises(ir.Error, match=r"'acme.py' is a plug-in, not a target"):
        ir.compile(module, "acme.py")
    with pytest.raises(ir.Error, match=r"class Acme in '.*acme.py' sets no `name`"):
        ir.compile(module, "acme", plugins=["acme.py"])
