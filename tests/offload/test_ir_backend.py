"""`ir-backend`: list, new, and check on back ends that are broken on purpose."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.accelerators import LateDevice, backend, device, graph
from support.c_programs import missing_tool
from support.effort import effort
from support.float_models import convnet

import ir
from ir import api
from ir.runtime.tracing import Event
from ir.target.instances import Engine
from ir.target.target import Entry
from ir.tools import run
from ir.tools.backend import main
from ir.tools.backend.hooks import hook_fault
from ir.tools.backend.memory import memory_fault
from ir.tools.backend.models import model_cases


@pytest.fixture
def tool(plug, tmp_path, monkeypatch, capfd):
    """Runs a command line in an empty folder, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def call(line, main=main):
        status = main(shlex.split(line))
        return status, "".join(capfd.readouterr())

    return call


@pytest.fixture
def brief_search(monkeypatch):
    """Broad claims accept something new for thousands of draws."""
    monkeypatch.setattr("ir.tools.backend.graphs._ENOUGH_DRAWS", 40)
    monkeypatch.setattr("ir.tools.backend.graphs._MOST_DRAWS", 400)


def edited(tool, old, new):
    """The plug-in that `new` writes, with one change."""
    tool("new acme")
    text = Path("acme.py").read_text()
    assert old in text
    Path("acme.py").write_text(text.replace(old, new))


def test_list(tool, plug):
    absent = backend("absent", api.nn.Add, missing=lambda self: "install libabsent")
    plug(absent, backend("wrong", patterns=3), api.Tag("board", "c,cortex-m4"))
    status, shown = tool("list")
    assert status == 0
    for line in (
        r"c +cpu +built in +ready",
        r"absent +absent +\S+ +can't run here: install libabsent",
        r"wrong +wrong +\S+ +broken: 'patterns' of back end 'wrong' must be .*",
        r" +option cpu: a string; default \"native\"",
        r" +board = c,cortex-m4",
    ):
        assert re.search(f"^{line}$", shown, re.MULTILINE), shown


def test_new_plug_in_is_short_and_passes_its_test_and_the_check(tool, brief_search):
    assert tool("new my_npu -o made")[0] == 0
    assert len(Path("made/my_npu.py").read_text().splitlines()) <= 60
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "made"], capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    status, shown = tool("check my_npu --plugin made/my_npu.py --graphs 8")
    assert status == 0 and "my_npu: passed 8 graphs" in shown and "NOT TESTED" not in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("new 3d", "'3d' can't name a back end"),
        ("new c", "the name 'c' is taken"),
        ("new numpy", "'numpy.py' would hide the Python module"),
        ("check c -o failure.npz", "-o needs a file that ends in .mlir"),
        ("new kept", "'test_kept.py' exists already"),
        ("check nothing", "unknown target kind 'nothing'"),
        ("check llvm", "must name one back end"),
        ("check idle", "back end 'idle' claims nothing"),
        ("check fussy", "accepted none of the graphs"),
        ("check c --graphs 0", "expected a positive integer"),
        ("check c --host aarch64", "no board to run 'aarch64' on; --host takes cortex-m0"),
        ("check c --tolerance nan", "--tolerance must be at least 0"),
    ],
)
def test_refusal(tool, brief_search, plug, line, message):
    never = api.pattern("neg", api.nn.Neg, check=lambda match: api.Miss("never"))
    plug(backend("idle"), backend("fussy", never, device=None))
    Path("test_kept.py").write_text("mine")
    status, shown = tool(line)
    assert status == 1 and message in shown
    assert [path.name for path in Path().iterdir()] == ["test_kept.py"]


def test_wrong_value_is_shrunk_to_a_file_that_shows_it_again(tool):
    # Only a product's elements from the sixth on are wrong.
    edited(tool, '"mul": "{} * {}"', '"mul": "{} * {} + (i > 4)"')
    status, shown = tool("check acme --plugin acme.py")
    assert status == 1 and re.search(r"FAILED at graph \d+: the result of 'mul_\d+' is wrong at", shown)
    text = Path("acme-failure.mlir").read_text()
    assert re.findall(r"= nn\.(?!constant)(\w+)", text) == ["mul"]
    (output,) = ir.interpret(ir.parse(text), dict(np.load("acme-failure.npz"))).values()
    assert 6 <= output.size <= 9
    status, shown = tool(shown.splitlines()[-1].removeprefix("  ir-run"), run.main)
    assert status == 1 and "The first to depart is region @acme_region0 of back end 'acme'" in shown


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("i < {step", "i <= {step", "it wrote up to 4 bytes past the end of output 0"),
        ("HELPERS + region.c_function(lines)", 'HELPERS + region.c_function([*lines, "*(float *)in0 = 9;"])',
         "it wrote to input 0, at byte"),
        ("size_t i = 0", "size_t i = 1", "(was it ever written?)"),
        ("any(value.shape != match.result.shape for value in match.inputs)", "False", "is wrong at"),
        ("c_function(lines)", 'c_function(["__builtin_trap();"])', "it crashed with SIG"),
    ],
    ids=["overrun", "write_to_an_input", "element_skipped", "broadcast_ignored", "crash"],
)  # fmt: skip
def test_check_catches(tool, monkeypatch, old, new, message):
    monkeypatch.setattr("ir.tools.backend.shrinking._MOST_TRIALS", 1 if "crash" in message else 6)
    edited(tool, old, new)
    status, shown = tool("check acme --plugin acme.py")
    assert status == 1 and message in shown, shown
    assert Path("acme-failure.mlir").stat().st_size < 4000


FLAWS = {
    "allocate": (lambda self, size: vars(self).setdefault("only", LateDevice.allocate(self, size)), "still in use"),
    "copy_in": (lambda self, to, at, source: LateDevice.copy_in(self, to, 0, source), "'copy_in' of 256 bytes to"),
    "copy_out": (lambda self, to, source, at: LateDevice.copy_out(self, to, source, 0), "'copy_out' of 256 bytes"),
    "copy": (lambda self, *ends: LateDevice.copy(self, *ends[:4], ends[4] & ~3), "'copy' of 129 bytes from offset 701"),
    "wait": (lambda self: None, "'copy_out' did not give back the bytes"),
}


@pytest.mark.parametrize("hook", FLAWS)
def test_flawed_memory_hook_is_named(plug, hook):
    flawed, message = FLAWS[hook]
    plug(backend("sound", api.nn.Add), backend("sim", api.nn.Add, device=device("sim", **{hook: flawed})))
    assert memory_fault("sound") is None
    assert message in memory_fault("sim")


SIZED = """
from ir import api

class Sized(api.Backend):
    name = "sized"
    takes_runtime_sizes = True
    check = lambda match: None if match.result.element == api.types.F32 else api.Miss("only f32")
    patterns = (api.pattern("neg", api.nn.Neg, check=check),)

    def codegen(self, region):
        lines = []
        for step in region.steps:
            (x, y), count = (b.c_argument for b in step.buffers), api.c_size(step.result.shaped.count)
            lines.append(f"{{ int64_t i = 0; do ({y})[i] = -({x})[i]; while (++i < {count}); }}")
        return api.CSource(region.c_function(lines))
"""


def test_check_tries_a_size_of_zero(tool, monkeypatch):
    monkeypatch.setattr("ir.tools.backend.shrinking._MOST_TRIALS", 1)
    Path("sized.py").write_text(SIZED)
    status, shown = tool("check sized --plugin sized.py")
    assert status == 1 and re.search(r"with .*n\d = 0.*, it wrote up to 4 bytes past the end", shown), shown
    assert "sizes = " in Path("sized-failure.mlir").read_text()
    tool(shown.rpartition("ir-run ")[2] + " --save-stages stages", run.main)
    assert "sizes = " in Path("stages/04-compile-regions.mlir").read_text()


def test_check_stops_a_hang(tool):
    edited(tool, "    def codegen(self, region: api.Region) -> api.Artifact:\n", "    def codegen(self, region):\n"
           "        __import__('time').sleep(600)\n")  # fmt: skip
    status, shown = tool("check acme --plugin acme.py --timeout 1")
    assert status == 1 and "it did not finish in 1 s" in shown


def test_built_in_c_back_end_passes(tool, brief_search):
    status, shown = tool(f"check c --graphs {effort(8, 12)}")
    assert status == 0 and "NOT TESTED" not in shown, shown


@pytest.mark.parametrize(
    ("calls", "fault"),
    [
        ("create allocate activate open call close wait deactivate free destroy", None),
        ("create activate call", "'call' came outside 'open'"),
        ("create activate open open", "'open' came twice"),
        ("create activate open call close deactivate", "'deactivate' came before the device was awaited"),
        ("create allocate allocate", "'allocate' gave memory that is still in use"),
        ("create free", "'free' was given what 'allocate' had not made"),
        ("create allocate destroy", "never freed"),
        ("create activate destroy", "'activate' had no 'deactivate'"),
    ],
)
def test_order_of_hooks(calls, fault):
    hooks = "create destroy allocate free activate deactivate open close wait".split()  # noqa: SIM905
    declared = SimpleNamespace(instance="npu:0", hooks=hooks, pointer_arithmetic=False, alignment=1)
    events = [Event(device="npu:0", name=name, arguments=(64,), status=0, made=64) for name in calls.split()]
    found = hook_fault(declared, events)
    assert fault in found if fault else found is None


NARROW = shlex.quote(str(Path(__file__).parents[1] / "support" / "narrow_plugin.py"))


def narrow(fault=""):
    return f"""check '{{"kind": "narrow", "fault": "{fault}"}}' --plugin {NARROW}"""


CORNERS = [
    ("depthwise_axes", "nn.conv"),
    ("oblong_depthwise", "nn.conv"),
    ("pads", "nn.conv"),
    ("zero_point", "nn.conv"),
    ("high", "nn.requantize"),
    ("count_include_pad", "nn.average_pool"),
    ("product", "nn.matmul"),
]


@pytest.mark.parametrize(("fault", "op"), CORNERS)
def test_search_finds_a_fault_in_one_corner_of_narrow_claims(tool, monkeypatch, fault, op):
    monkeypatch.setattr("ir.tools.backend.shrinking._MOST_TRIALS", 0)
    status, shown = tool(narrow(fault))
    assert status == 1 and "is wrong at" in shown and op in shown, shown


def test_coverage_says_what_was_tested_and_what_was_never_reached(tool):
    status, shown = tool(narrow() + " --graphs 12")
    conv = " ".join(shown.partition("nn.conv")[2].partition("nn.requantize")[0].split())
    tested, _, never = conv.partition("never reached:")
    assert status == 0 and "NOT TESTED" not in shown, shown
    assert "type = i8" in tested and re.search(r"groups = [^;]*depthwise", tested) and "batch = more" in never


def test_layers_of_a_model_are_cases(tool, monkeypatch):
    """No search would make a tensor of this size."""
    monkeypatch.setattr("ir.tools.backend.shrinking._MOST_TRIALS", 0)
    edited(tool, '"mul": "{} * {}"', '"mul": "{} * {} + (i == 299999)"')
    graph("a = mul x x; b = tanh a; return b", type="tensor<300000xf32>").save("model.mlir")
    status, shown = tool("check acme --plugin acme.py --model model.mlir --graphs 1")
    assert status == 1 and "FAILED at graph 1: the result of 'a' is wrong at 1 of 300000" in shown
    graph("a = tanh x; return a").save("model.mlir")
    assert "claims nothing of 'model.mlir'" in tool("check acme --plugin acme.py --model model.mlir")[1]


def test_a_float_model_is_quantised_for_an_int8_back_end(plug, tmp_path):
    layer = api.pattern("layer", api.nn.Requantize, api.nn.Conv)
    plug(backend("sim", layer, precision=api.types.I8))
    convnet()[1].save(tmp_path / "model.mlir")
    cases = model_cases(str(tmp_path / "model.mlir"), {}, Engine.of(Entry("sim")), seed=0)
    assert len(cases) >= 4 and {case.ops[0].x.element for case in cases} == {api.types.I8}


OWN_OP = """
import numpy as np
from ir import api

own = api.Dialect("own", "An op whose operands no guess would fit.")

@own.op("mix")
class Mix(api.TensorOp):
    x = api.operand(api.constraints.tensor(api.constraints.FLOAT))
    mode = api.attribute(str)
    halved = api.attribute(bool, default=False)
    y = api.result(api.constraints.tensor())

    def infer(self):
        if (self.x.shape, self.mode) != ((11, 1, 23), "mirror"):
            raise self.error("is not valid")
        return self.x.type

    def evaluate(self, x):
        return x[::-1] / (1 + self.halved)

    @classmethod
    def examples(cls):
        yield [np.ones((11, 1, 23), np.float32)], {"mode": "mirror"}

class Mixer(api.Backend):
    name = "mixer"
    patterns = (api.pattern("mix", Mix),)

    def codegen(self, region):
        def run(x, *outputs):
            for op in region.ops:
                x = x[::-1]
            outputs[-1][...] = x
        return api.PythonFunction(run)
"""


def test_examples_reach_a_plug_ins_own_op_and_its_other_attributes_vary(tool):
    Path("mixer.py").write_text(OWN_OP)
    status, shown = tool("check mixer --plugin mixer.py")
    assert status == 1 and "halved = true" in Path("mixer-failure.mlir").read_text(), shown


HALF = """
import numpy as np
from ir import api

@api.rule
def mistaken(op: api.nn.Tanh, build):
    return build(api.nn.Neg, op.x)

class Half(api.Backend):
    name = "half"
    prepare = (api.expand(api.nn.Conv),) + RULES
    precision = api.types.BF16
    patterns = (api.pattern("step", api.nn.MatMul | api.nn.Neg),)

    def codegen(self, region):
        def run(*arguments):
            arrays = dict(zip(region.inputs, arguments))
            for op in region.ops:
                arrays[op.result] = op.evaluate(*(arrays[x] if x in arrays else x.constant for x in op.operands))
            for value, output in zip(region.outputs, arguments[len(region.inputs) :]):
                np.copyto(output, arrays[value])
        return api.PythonFunction(run)
"""


def test_a_back_end_with_a_precision_is_given_the_ops_that_it_opens(tool, brief_search):
    Path("sound.py").write_text(HALF.replace("RULES", "()"))
    status, shown = tool("check half --plugin sound.py --graphs 6")
    assert status == 0 and re.search(r"^    nn.conv$", shown, re.MULTILINE), shown


def test_a_wrong_rule_in_prepare_fails(tool, brief_search, monkeypatch):
    monkeypatch.setattr("ir.tools.backend.shrinking._MOST_TRIALS", 0)
    Path("unsound.py").write_text(HALF.replace("RULES", "(mistaken,)"))
    status, shown = tool("check half --plugin unsound.py")
    assert status == 1 and "nn.tanh" in shown, shown


@pytest.mark.parametrize(
    ("new", "message"), [("i < {step", "passed 2 graphs (seed 0) on cortex-m55"), ("i <= {step", "wrote past the end")]
)
def test_under_qemu(tool, brief_search, monkeypatch, new, message):
    if reason := missing_tool("cortex-m55"):
        pytest.skip(reason)
    monkeypatch.setattr("ir.tools.backend.shrinking._MOST_TRIALS", 0)
    edited(tool, "i < {step", new)
    assert message in tool("check acme --plugin acme.py --host cortex-m55 --graphs 2")[1]
