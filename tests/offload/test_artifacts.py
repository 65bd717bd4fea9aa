"""The four kinds of artifact, and devices whose hooks are C."""

import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from support.accelerators import backend, graph, lowered, run_both

import ir
from ir import api, text
from ir.api import nn
from ir.codegen.artifacts import listings, static_parts
from ir.dialects import dev
from ir.runtime.tracing import tracing
from ir.target.host import MACHINES, native_machine

X = np.array([-1, 0.5, 1, 2], np.float32)
NEGATE = "for (int i = 0; i < 4; i++) out0[i] = -in0[i];"
TWO_REGIONS = "a = neg x; h = tanh a; b = neg h; return b"


def host_backend(name, codegen, *claims, **members):
    return backend(name, *(claims or [nn.Neg]), device=None, codegen=lambda self, region: codegen(region), **members)


def c_source(region, folder):
    return api.CSource(region.c_function([NEGATE]))


def llvm_source(region, folder):
    return api.LLVMSource(f"""
        define i32 @{region.symbol}(ptr %x, ptr %y) {{
          %v = load <4 x float>, ptr %x, align 4
          %n = fneg <4 x float> %v
          store <4 x float> %n, ptr %y, align 4
          ret i32 0
        }}""")


def _built(region, folder, *flags):
    output = folder / f"{region.symbol}.o"
    source = c_source(region, folder).full_text.encode()
    subprocess.run(["cc", "-fPIC", *flags, "-x", "c", "-", "-o", output], input=source, check=True)
    return output


def object_file(region, folder):
    return api.Binary(_built(region, folder, "-c").read_bytes())


def static_library(region, folder):
    subprocess.run(["ar", "rcs", archive := folder / f"{region.symbol}.a", _built(region, folder, "-c")], check=True)
    return api.Binary(archive)


def shared_library(region, folder):
    return api.Binary(_built(region, folder, "-shared"))


def python_function(region, folder):
    return api.PythonFunction(lambda x, y: np.negative(x, out=y))


NATIVE_KINDS = [c_source, llvm_source, object_file, static_library, shared_library]


@pytest.mark.parametrize("make", [*NATIVE_KINDS, python_function])
def test_artifact_runs_and_survives_saving(plug, tmp_path, make):
    with pytest.MonkeyPatch.context() as patch:
        kind = host_backend("mine", lambda region: make(region, tmp_path))
        plug(kind)
        run_both(graph(TWO_REGIONS), "mine")
        text.save(lowered(graph(TWO_REGIONS), "mine", "compile-regions"), tmp_path / "saved.mlir")
        if make is not python_function:
            patch.setattr(kind, "codegen", None)
        np.testing.assert_allclose(ir.compile(ir.load(tmp_path / "saved.mlir"))(X), np.tanh(X), rtol=1e-5)


@pytest.mark.parametrize("make", NATIVE_KINDS)
def test_artifact_goes_into_a_c_library(plug, tmp_path, make):
    plug(host_backend("mine", lambda region: make(region, tmp_path)))
    parts = static_parts(lowered(graph("a = neg x; return a"), "mine"), native_machine(), "net")
    for name, content in (parts.objects | parts.shared).items():
        (tmp_path / name).write_bytes(content)
    symbol = parts.renames.get("graft_mine_region0", "graft_mine_region0")
    assert parts.shared or symbol == "net_graft_mine_region0"
    main = (
        f"int {symbol}(float *, float *); int main() {{ float x[4] = {{1, -7}}, y[4]; {symbol}(x, y); return y[1]; }}"
    )
    (tmp_path / "main.c").write_text(main)
    files = [tmp_path / name for name in ("main.c", *parts.objects, *parts.shared)]
    subprocess.run(["cc", *files, *parts.flags, "-o", tmp_path / "main"], check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 7


def test_python_cannot_go_into_a_c_library(plug):
    plug(host_backend("mine", lambda region: python_function(region, None)))
    with pytest.raises(ir.Error, match="back end 'mine' for @mine_region0 is Python, which runs only under the JIT"):
        static_parts(lowered(graph("a = neg x; return a"), "mine"), MACHINES["aarch64"], "net")


def test_two_plug_ins_may_define_the_same_helper(plug, tmp_path):
    def codegen(expression):
        helper = f"float helper(float x) {{ return {expression}; }}\n"
        body = ["for (int i = 0; i < 4; i++) out0[i] = helper(in0[i]);"]
        return lambda region: api.CSource(helper + region.c_function(body), flags=["-fno-inline"])

    plug(host_backend("one", codegen("-x")), host_backend("two", codegen("x < 0 ? 0 : x"), nn.Relu))
    module = graph("a = neg x; b = relu a; return b")
    run_both(module, "one,two")
    for name, content in static_parts(lowered(module, "one,two"), native_machine(), "net").objects.items():
        (tmp_path / name).write_bytes(content)
    subprocess.run(["cc", "-shared", *tmp_path.glob("*.o"), "-o", tmp_path / "both.so"], check=True)


def c_function(name, body, calls=()):
    return api.CSource("".join(f"int {each}(int);" for each in calls) + f"int {name}(int n) {{ {body} }}")


def llvm_function(name, added, calls=None):
    declaration, call = (f"declare i32 @{calls}(i32)", f"call i32 @{calls}(i32 %n)") if calls else ("", "add i32 %n, 0")
    body = f"%called = {call}\n%sum = add i32 %called, {added}\nret i32 %sum"
    return api.LLVMSource(f"{declaration}\ndefine i32 @{name}(i32 %n) {{\n{body}\n}}")


def ready_made(source, folder):
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "made.so"]
    subprocess.run(command, input=source.text, text=True, check=True)
    return api.Binary(folder / "made.so")


def calling_a(needs, in_llvm=False):
    """A back end whose regions give a(3) as their first element."""

    def codegen(region):
        if not in_llvm:
            return api.CSource("int a(int);" + region.c_function(["out0[0] = a(3);"]), needs=needs)
        body = "%n = call i32 @a(i32 3)\n%f = sitofp i32 %n to float\nstore float %f, ptr %y\nret i32 0"
        function = f"define i32 @{region.symbol}(ptr %x, ptr %y) {{\n{body}\n}}"
        return api.LLVMSource(f"declare i32 @a(i32)\n{function}", needs=needs)

    return host_backend("mine", codegen)


A_IN_C, B_IN_C = c_function("a", "return b(n) + 10;", ["b"]), c_function("b", "return n + 100;")
A_IN_LLVM, B_IN_LLVM = llvm_function("a", 10, "b"), llvm_function("b", 100)


@pytest.mark.parametrize("in_llvm", [False, True])
@pytest.mark.parametrize(
    "needs",
    [
        [A_IN_C, B_IN_C],
        [B_IN_C, A_IN_C],
        [A_IN_LLVM, B_IN_LLVM],
        [A_IN_C, B_IN_LLVM],
        [A_IN_LLVM, B_IN_C],
        [A_IN_C, api.CSource("int other;", needs=[B_IN_C])],
        [c_function("a", "return n ? b(n - 1) : 110;", ["b"]), c_function("b", "return a(n) + 1;", ["a"])],
    ],
)
def test_what_an_artifact_needs_may_call_its_other_needs(plug, needs, in_llvm):
    plug(calling_a(needs, in_llvm))
    assert ir.compile(graph("a = neg x; return a"), "mine")(X)[0] == 113


def test_a_ready_made_library_may_call_a_sibling(plug, tmp_path):
    caller = ready_made(c_function("a", "return sibling_of_a(n) + 10;", ["sibling_of_a"]), tmp_path)
    plug(calling_a([caller, c_function("sibling_of_a", "return n + 100;")]))
    assert ir.compile(graph("a = neg x; return a"), "mine")(X)[0] == 113


def test_each_model_calls_its_own_sibling(plug):
    needs = [A_IN_C, None]
    plug(calling_a(needs))
    models = []
    for added in (100, 200):
        needs[1] = c_function("b", f"return n + {added};")
        models.append(ir.compile(graph("a = neg x; return a"), "mine"))
    assert [model(X)[0] for model in models] == [113, 213]


def test_a_function_that_no_need_defines_is_named(plug):
    plug(calling_a([A_IN_C]))
    with pytest.raises(ir.Error, match=r"(?s)linking shared code failed.*undefined reference to `b'"):
        ir.compile(graph("a = neg x; return a"), "mine")


def test_shared_code_keeps_one_state(plug):
    counter = c_function("a", "static int calls; return ++calls;")

    def codegen(region):
        return api.CSource(
            "int a(int);" + region.c_function([f"out0[0] = a(0); /* {len(region.ops)} */"]), needs=[counter]
        )

    plug(host_backend("mine", codegen))
    models = [ir.compile(graph(body), "mine") for body in ("a = neg x; return a", "a = neg x; b = neg a; return b")]
    assert [model(X)[0] for model in models * 2] == [1, 2, 3, 4]


def test_passes_and_repacked_constants(plug):
    @api.rule
    def subtract_by_adding(op: nn.Sub, build: api.Builder) -> api.Rewrite:
        return build(nn.Add, op.a, nn.constant(build, -op.b.constant))

    def codegen(region):
        (step,) = region.steps
        reversed_ = region.constant(step.inputs[1].constant[::-1])
        assert step.name == "nn.add"
        return api.CSource(
            region.c_function([f"for (int i = 0; i < 4; i++) out0[i] = in0[i] + {reversed_.name}[3 - i];"])
        )

    plug(host_backend("mine", codegen, nn.Sub, nn.Add, passes=(subtract_by_adding,)))
    module = graph("w = constant [1.,2.,3.,4.]; a = sub x w; return a")
    run_both(module, "mine")
    saved = text.to_text(lowered(module, "mine", "compile-regions"))
    assert "nn.sub %" in saved and "nn.add %" not in saved and "constants = [dense<[-4.0" in saved


def test_regions_with_equal_code_keep_their_own_constants_and_state(plug):
    def codegen(region):
        weights = region.buffer(region.ops[0].b).name
        body = ["for (int i = 0; i < 4; i++) out0[i] = in0[i] * ((float *)state)[i];"]
        init = [f"if (!(*state = malloc(16))) return 1; memcpy(*state, {weights}, 16);"]
        return api.CSource(region.c_function(body, init, ["free(state);"]), includes=["stdlib.h", "string.h"])

    plug(host_backend("mine", codegen, nn.Mul))
    module = graph(
        "v = constant [1.,2.,3.,4.]; w = constant [5.,6.,7.,8.]; a = mul x v; h = tanh a; b = mul h w; return b"
    )
    with tracing() as events:
        run_both(module, "mine")
    assert [event.name for event in events][:6] == ["init", "init", "call", "call", "call", "call"]
    assert list(listings(lowered(module, "mine"))) == ["graft_mine_region0.c"]


def test_failure_in_a_region_names_its_node(plug):
    def codegen(region):
        status = region.failure(region.ops[0], "the first element is too large")
        return api.CSource(region.c_function([f"if (in0[0] > 0.5f) return {status};", NEGATE]))

    plug(host_backend("mine", codegen))
    with pytest.raises(ir.RunError, match="node 'b': the first element is too large"):
        ir.compile(graph(TWO_REGIONS), "mine")(X)


def test_changed_header_is_noticed(plug, tmp_path):
    body = ["for (int i = 0; i < 4; i++) out0[i] = VALUE;"]
    plug(host_backend("mine", lambda r: api.CSource(r.c_function(body), includes=["value.h"], include_dirs=[tmp_path])))
    for value in (1, 22):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        assert ir.compile(graph("a = neg x; return a"), "mine")(X)[0] == value


ACME = """
from ir import api

class Acme(api.Backend):
    name = "acme"
    patterns = (api.pattern("neg", api.nn.Neg),)

    def codegen(self, region):
        calls = [f"acme_neg({step.c_arguments});" for step in region.steps]
        return api.CSource(region.c_function(calls), includes=["acme.h"], libraries=["acme"])
"""


def test_header_and_library_beside_the_plug_in_are_found(plug, tmp_path):
    (tmp_path / "acme.py").write_text(ACME)
    (tmp_path / "acme.h").write_text(head := "void acme_neg(const float *in0, float *out0);")
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libacme.so"]
    subprocess.run(command, input=f"{head[:-1]} {{ {NEGATE} }}", text=True, check=True)
    api.load_plugin(tmp_path / "acme.py")
    run_both(graph("a = neg x; b = neg a; c = neg b; return c"), "acme")


def late_constant(region):
    function = region.c_function([NEGATE])
    region.constant(X)
    return api.CSource(function)


@pytest.mark.parametrize(
    ("codegen", "message"),
    [
        (lambda r: "text", "node 'a': codegen of back end 'mine' returned str, not an api.Artifact"),
        (lambda r: {}["key"], r"back end 'mine' failed while generating code for @mine_region0: KeyError.*\.py:\d+"),
        (late_constant, "asked for a constant or scratch space after c_function"),
        (
            lambda r: api.CSource(r.c_function(["oops"])),
            r"(?s)compiling the code of back end 'mine'.*region0.c:\d+.*oops",
        ),
        (lambda r: api.CSource("int other;"), "does not define the function 'graft_mine_region0'"),
        (lambda r: api.CSource("int f(void);" + r.c_function(["f();"])), "(?s)linking the code of .*undefined"),
        (lambda r: api.CSource(r.c_function([]), libraries=["no_such"]), "(?s)linking the code of .*no_such"),
        (lambda r: api.CSource("", libraries="m"), "'libraries' of a CSource must be a list"),
        (lambda r: api.LLVMSource("define oops"), "compiling the code of back end 'mine' .* LLVM refuses"),
        (lambda r: api.LLVMSource("", libraries=["libno_such.so.1"]), "loading the code .*libno_such.so.1"),
        (lambda r: api.Binary(b"MZ"), "a Binary must be an ELF object"),
    ],
)
def test_broken_code_generator(plug, codegen, message):
    plug(host_backend("mine", codegen))
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph("a = neg x; return a"), "mine")


def test_missing_compiler_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(ir.Error, match=r"'no-such-cc' was not found: install a C compiler"):
        ir.compile(graph("a = neg x; return a"), "c")


DRIVER = """
struct card { int index, calls; };
/* The host gets addresses that it can't use. */
#define HIDE(pointer) ((void *)((uintptr_t)(pointer) ^ (uintptr_t)1 << 62))
char *card_bytes(void *buffer, size_t offset) { return (char *)HIDE(buffer) + offset; }
int card_count_call(void *handle) { return ++((struct card *)handle)->calls; }
int32_t card_create(int32_t index, void **handle) { return !(*handle = calloc(1, sizeof(struct card))); }
int32_t card_destroy(void *handle) { free(handle); return 0; }
int32_t card_allocate(size_t size, void **buffer, void *handle) { *buffer = HIDE(malloc(size)); return 0; }
int32_t card_free(void *buffer, void *handle) { free(HIDE(buffer)); return 0; }
int32_t card_copy_in(void *to, size_t at, const void *from, size_t size, void *handle) {
    return !memcpy(card_bytes(to, at), from, size);
}
int32_t card_copy_out(void *to, void *from, size_t at, size_t size, void *handle) {
    return !memcpy(to, card_bytes(from, at), size);
}
int32_t card_copy(void *to, size_t at, void *from, size_t from_at, size_t size, void *handle) {
    return !memcpy(card_bytes(to, at), card_bytes(from, from_at), size);
}
int32_t card_open(void *handle) { return 0; }
int32_t card_close(void *handle) { return 0; }
int32_t card_wait(void *handle) { return 0; }
"""


class Card(api.Device):
    name, prefix, own_memory = "card", "card", True
    hooks = ("create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "open", "close", "wait")
    statuses = {-5: "worn out"}  # noqa: RUF012

    def driver(self):
        return api.CSource(DRIVER, includes=["stdlib.h", "string.h"])


@dataclass(frozen=True)
class CardBackend(api.Backend):
    name = "card"
    device = Card
    patterns = (api.pattern("mul", nn.Mul),)
    life: int = 1000

    def codegen(self, region):
        lines = [f"if (card_count_call(handle) > {self.life}) return -5;"]
        for step in region.steps:
            a, b, y = (f"((float *)card_bytes({buffer.c_argument}))[i]" for buffer in step.buffers)
            lines.append(f"for (int i = 0; i < 4; i++) {y} = {a} * {b};")
        return api.CSource(
            "char *card_bytes(void *, size_t); int card_count_call(void *);\n" + region.c_function(lines)
        )


def test_identical_regions_on_two_instances_share_a_function_but_not_a_handle(plug):
    plug(CardBackend)
    module = graph("w = constant [1.,2.,3.,4.]; a = mul x w; b = mul a a; c = mul y w; d = mul c c; return b d", "x y")
    calls = lowered(module, "card:0,card:1", "compile-regions").find_all(dev.Call)
    assert [(call.callee, call.device) for call in calls] == [("card_region0", "card:0"), ("card_region0", "card:1")]
    with tracing() as events:
        run_both(module, "card:0,card:1")
    order = [(event.name, event.device) for event in events if event.name in ("call", "wait")]
    first = order.index(("call", "card:0"))
    assert order[first:][:4] == [("call", "card:0"), ("call", "card:1"), ("wait", "card:0"), ("wait", "card:1")]
    assert len({event.arguments[-1] for event in events if event.name == "call"}) == 2


def test_status_of_a_c_device_is_named_and_close_still_runs(plug):
    plug(CardBackend)
    with tracing() as events:
        model = ir.compile(graph("a = mul x x; return a"), {"kind": "card", "life": 1})
    np.testing.assert_array_equal(model(X), X * X)
    with pytest.raises(ir.RunError, match="device card:0 failed with status -5: worn out"):
        model(X)
    failed = [event.status for event in events].index(-5)
    assert [event.name for event in events[failed:][:2]] == ["call", "close"]
