"""C programs that are linked with the libraries of `ir-compile`."""

import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from support.c_programs import PLATFORMS, SOURCE_PLATFORMS, STRICT, Library, Program, missing_tool, run_command
from support.effort import crossed
from support.onnx_graphs import Graph, run_peer
from support.small_models import dense
from support.tflite_cases import build_case
from support.tflite_models import Model

import ir

EVERY_OUTPUT = """
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %y = nn.neg %x : (tensor<2xf32>) -> tensor<2xf32>
  %c = nn.constant {value = dense<[7.0, 8.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  return %y, %y, %x, %c : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}"""

COPY = """
func.func @main(%x: memref<?xi32>) -> memref<?xi32> {
  return %x : memref<?xi32>
}"""

# Each thread has pools of its own, and must get what a run on its own got.
TWO_THREADS = """
#include <pthread.h>
#include <string.h>
#include "model.h"

typedef struct {
    _Alignas(64) char workspace[MODEL_POOL_WORKSPACE_BYTES];
    int8_t x[MODEL_INPUT_X_COUNT], y[MODEL_OUTPUT_Y_COUNT], alone[MODEL_OUTPUT_Y_COUNT];
} job;

static int run(job *j, int8_t *y)
{
    model_pools pools = {j->workspace};
    return model_init(&pools, NULL) || model_run(&(model_inputs){j->x}, &(model_outputs){y}, &pools, NULL) ||
           model_deinit(&pools, NULL);
}

static void *repeat(void *argument)
{
    job *j = argument;
    for (int round = 0; round < 3000; round++) {
        memset(j->workspace, round, sizeof j->workspace);
        if (run(j, j->y) || memcmp(j->y, j->alone, sizeof j->y)) return j;
    }
    return NULL;
}

int main(void)
{
    static job jobs[2];
    pthread_t other;
    void *failed;
    for (int i = 0; i < MODEL_INPUT_X_COUNT; i++) jobs[0].x[i] = (int8_t)(i * 37), jobs[1].x[i] = (int8_t)(i * i);
    if (run(&jobs[0], jobs[0].alone) || run(&jobs[1], jobs[1].alone)) return 1;
    if (!memcmp(jobs[0].alone, jobs[1].alone, sizeof jobs[0].alone)) return 2;
    if (pthread_create(&other, NULL, repeat, &jobs[1]) || repeat(&jobs[0])) return 3;
    return pthread_join(other, &failed) || failed;
}
"""

PACKED = """
#include <stdio.h>
#include "model.h"

typedef struct {
    void *data;
    int32_t device_type, device_index, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} tensor;

int main(void)
{
    float x[3] = {9, 1, 2}, y[4][2];
    int64_t shape[1] = {2};
    tensor all[5];
    void *tensors[5];
    for (int i = 0; i < 5; i++) {
        all[i] = (tensor){i ? y[i - 1] : x, 1, 0, 1, 2, 32, 1, shape, NULL, i ? 0 : 4};
        tensors[i] = &all[i];
    }
    if (model_packed(tensors, 5, NULL, NULL)) return 1;
    all[2].bits = 16;
    printf("%g %g %g: %s", y[0][0], y[2][1], y[3][0], model_error(model_packed(tensors, 5, NULL, NULL)));
    return 0;
}
"""


def saved(folder, text):
    (folder / "model.mlir").write_text(text)
    return folder / "model.mlir"


def library_for(cpu, model, folder, *flags, **options):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    return Library(model, folder, cpu, *flags, **options)


def imports_of(library):
    nm = re.sub(r"g?cc$", "nm", PLATFORMS[library.cpu].compiler)
    symbols = re.findall(r"^\S* +([A-Z]) (\S+)$", run_command([nm, "-g", library.archive]), re.MULTILINE)
    defined = {name for kind, name in symbols if kind != "U"}
    assert [name for name in defined if not name.startswith(library.name)] == []
    return {name for _, name in symbols} - defined


@pytest.mark.parametrize("cpu", ["native", "cortex-m4", "c99"])
def test_every_output_is_written(tmp_path, cpu):
    outputs = library_for(cpu, saved(tmp_path, EVERY_OUTPUT), tmp_path).run(np.float32([1, 2])).outputs
    assert [output.tolist() for output in outputs] == [[-1, -2], [-1, -2], [1, 2], [7, 8]]


@pytest.mark.parametrize(
    ("cpu", "dtype"), crossed([cpu for cpu in PLATFORMS if cpu not in SOURCE_PLATFORMS], ["int8", "float32"])
)
def test_no_heap_no_threads_and_no_writable_data(tmp_path, cpu, dtype):
    library = library_for(cpu, build_case(f"network-{dtype}").save(tmp_path / "model.tflite"), tmp_path)
    helpers = r"mem(cpy|set|move)|__aeabi_\w+|__\w+[sd][fi]\d?"
    assert [name for name in imports_of(library) if not re.fullmatch(helpers, name)] == []
    assert library.section_bytes[1:] == (0, 0)


@pytest.mark.parametrize("devices", [(), ("c",)], ids=["llvm", "c"])
def test_two_models_in_one_program(tmp_path, devices):
    """Their kernels, regions and weights have the same names and shapes, but not the same contents."""
    layers = {name: dense(tmp_path / f"{name}.onnx", seed=seed) for seed, name in enumerate(("one", "two"))}
    libraries = [Library(layer.path, tmp_path, name=name, devices=devices) for name, layer in layers.items()]
    assert all((b"region0" in library.archive.read_bytes()) == bool(devices) for library in libraries)
    x, blocks = layers["one"].input(), []
    for library in libraries:
        name = library.name
        run = f"{name}_run(&({name}_inputs){{x}}, &({name}_outputs){{y, total}}, &({name}_pools){{workspace}}, NULL)"
        blocks.append(f'if ({run}) return 1;\nfor (int i = 0; i < 32; i++) printf("%a ", y[i]);\n')
    (tmp_path / "both.c").write_text(f"""
        #include <stdio.h>
        #include "one.h"
        #include "two.h"
        _Alignas(64) char workspace[1 << 16];
        float x[] = {{{", ".join(float(value).hex() for value in x.flat)}}}, y[32], total[32];
        int main(void) {{ {"".join(blocks)} }}""")
    arguments = [tmp_path / "both.c", *STRICT, *(part for library in libraries for part in library.link_arguments)]
    found = np.reshape([*map(float.fromhex, Program(tmp_path / "both", arguments).run().printed.split())], (2, 2, 16))
    np.testing.assert_allclose(found, [np.maximum(x @ layer.w, 0) for layer in layers.values()], atol=1e-5)


def test_libraries_for_different_cpus_keep_their_own_support_code(tmp_path):
    """Its working space depends on the width of a vector, so another CPU's would overrun the pool."""
    path, needed = dense(tmp_path / "model.onnx").path, []
    for name, cpu in (("one", "x86-64"), ("two", "x86-64-v3")):
        library = Library(path, tmp_path, cpu, name=name, devices=["c"])
        needed.append(set(re.findall(rb"graft_c_matmul\w*", library.archive.read_bytes())))
    assert all(needed) and not needed[0] & needed[1]


def test_null_arguments_are_named(tmp_path):
    library = Library(dense(tmp_path / "model.onnx", rows=96, size=192).path, tmp_path, "native", "--threads", "2")
    (tmp_path / "null.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        _Alignas(64) char state[MODEL_POOL_STATE_BYTES];
        float x[96 * 192], y[96 * 192], total[96 * 192];
        int main(void) {
            model_pools pools = {0};
            puts(model_error(model_init(NULL, NULL)));
            puts(model_error(model_init(&pools, NULL)));
            pools.state = state;
            if (model_init(&pools, NULL)) return 1;
            puts(model_error(model_run(NULL, &(model_outputs){y, total}, &pools, NULL)));
            puts(model_error(model_run(&(model_inputs){x}, &(model_outputs){y, NULL}, &pools, NULL)));
            return model_deinit(&pools, NULL);
        }""")
    printed = Program(tmp_path / "null", [tmp_path / "null.c", *STRICT, *library.link_arguments]).run().printed
    assert printed.splitlines() == [
        "the struct of pools is NULL, but the model needs it",
        "the pool 'state' is NULL",
        "the struct of inputs is NULL, but the model needs it",
        "output 'total' is NULL",
    ]


def test_two_threads_on_their_own_pools(tmp_path):
    model = Model()
    model.conv(model.conv(model.input((1, 12, 12, 8), name="x"), 16), 16, depthwise=True).name = "y"
    library = Library(model.save(tmp_path / "model.tflite"), tmp_path)
    assert "Runs on different pools and handles may overlap" in library.header
    (tmp_path / "threads.c").write_text(TWO_THREADS)
    Program(tmp_path / "threads", [tmp_path / "threads.c", *STRICT, "-pthread", *library.link_arguments]).run()


def test_threads_on_request(tmp_path):
    layer = dense(tmp_path / "model.onnx", rows=96, size=192)
    library = Library(layer.path, tmp_path, "native", "--threads", "3")
    assert "pthread_create" in imports_of(library) and not imports_of(library) & {"malloc", "calloc", "mmap"}
    assert "MODEL_POOL_STATE_BYTES" in library.header and library.section_bytes[1:] == (0, 0)
    x = layer.input(96)
    layer.assert_right(x, dict(zip(("y", "total"), library.run(x).outputs, strict=True)))


@pytest.mark.parametrize("cpu", ["native", "cortex-m4", "riscv32", "aarch64"])
def test_regions_of_the_c_back_end_are_linked_in(tmp_path, cpu):
    model = build_case("network-float32")
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    library = library_for(cpu, path, tmp_path, devices=["c"])
    assert b"model_graft_c_region0" in library.archive.read_bytes() and library.section_bytes[1:] == (0, 0)
    (wanted,) = ir.interpret(ir.load(path), inputs).values()
    np.testing.assert_allclose(library.run(*inputs.values()).outputs[0], wanted, atol=1e-5)


def test_resnet18(tmp_path):
    """With random weights. Its code is large enough to be made in several objects."""
    g = Graph(17)

    def conv(x, channels, columns, size, stride):
        weights = g.normal(columns, channels, size, size) / np.float32(size * channels**0.5)
        return g.Conv(x, weights, g.normal(columns), strides=[stride] * 2, pads=[size // 2] * 4)

    x, channels = g.Relu(conv(g.input(g.normal(1, 3, 224, 224)), 3, 64, 7, 2)), 64
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for columns in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = columns // channels
        y = conv(g.Relu(conv(x, channels, columns, 3, stride)), columns, columns, 3, 1)
        x, channels = g.Relu(g.Add(y, x if stride == 1 else conv(x, channels, columns, 1, stride))), columns
    onnx.save(g.model(g.MatMul(g.Flatten(g.GlobalAveragePool(x)), g.normal(512, 1000))), tmp_path / "model.onnx")
    (wanted,) = run_peer(tmp_path / "model.onnx", g.feeds)
    (found,) = Library(tmp_path / "model.onnx", tmp_path).run(*g.feeds.values()).outputs
    np.testing.assert_allclose(found, wanted, atol=1e-4 * abs(wanted).max())
    shutil.rmtree(tmp_path)


def test_named_pools_come_in_order(tmp_path):
    model = build_case("network-int8")
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    library = library_for("cortex-m4", path, tmp_path, "--pools", "tcm:1500,sram:65536")
    assert re.search(r"model_pools {\s+void \*tcm;\s+void \*sram;\s+}", library.header)
    assert 0 < library.sizes("POOL")[0] <= 1500 and library.sizes("POOL")[1] > 0
    (wanted,) = ir.interpret(ir.load(path), inputs).values()
    np.testing.assert_array_equal(library.run(*inputs.values()).outputs[0], wanted)


def test_the_packed_entry_from_a_shared_library(tmp_path):
    Library(saved(tmp_path, EVERY_OUTPUT), tmp_path, "native", "--shared")
    (tmp_path / "packed.c").write_text(PACKED)
    flags = [*STRICT, f"-L{tmp_path}", "-l:libmodel.so", "-Wl,-rpath,$ORIGIN"]
    printed = Program(tmp_path / "packed", [tmp_path / "packed.c", *flags]).run().printed
    assert printed == "-1 2 7: output 'out1' must have dtype float32"


@pytest.mark.parametrize(
    ("text", "last_lines"),
    [(EVERY_OUTPUT, ["out3: 7 8"]), (COPY, ["out0: 0"]), ("func.func @main() {\n return\n}", [])],
    ids=["fixed", "open", "none"],
)
def test_the_example_is_strict_c99(tmp_path, text, last_lines):
    library = Library(saved(tmp_path, text), tmp_path)
    program = Program(tmp_path / "main", ["-std=c99", *STRICT, tmp_path / "main.c", *library.link_arguments])
    assert program.run().printed.splitlines()[-1:] == last_lines


def test_the_example_checks_its_files(tmp_path):
    Library(saved(tmp_path, EVERY_OUTPUT), tmp_path).run(np.float32([1, 2]))
    (tmp_path / "short").write_bytes(bytes(7))
    for arguments, message in ((["short"], "short must be a file of 8 bytes"), (["a", "b"], "usage: ")):
        done = subprocess.run([tmp_path / "main", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_cmake_on_its_own_and_as_a_subfolder(tmp_path):
    layer = dense(tmp_path / "model.onnx", rows=96, size=192)
    Library(layer.path, tmp_path / "my model", "native", "--threads", "2", name="net")
    shutil.copy(tmp_path / "my model" / "main.c", tmp_path / "app.c")
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.13)
        project(app C)
        add_subdirectory("my model")
        add_executable(app app.c)
        target_link_libraries(app PRIVATE net::net)""")
    for source, program in (("my model", "net_example"), (".", "app")):
        run_command(["cmake", "-S", source, "-B", program], tmp_path)
        run_command(["cmake", "--build", program], tmp_path)
        assert run_command([tmp_path / program / program]).startswith("y: 0 0 0")
