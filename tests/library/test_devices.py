"""Libraries with regions on the example NPU, whose driver and copies are linked in."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.c_programs import STRICT, Library, Program, host_for, missing_tool
from support.tflite_cases import build_case
from support.tflite_models import micro

import ir
from ir.support.plugins import temporary_plugin

NPU = Path(__file__).parents[2] / "examples" / "npu" / "graft_npu"

# One model on two instances in turn, and another model on the second. Then a handle whose NPU is too small.
SHARING = """
#include <stdio.h>
#include "npu.h"
#include "one.h"
#include "two.h"

static npu_device npus[2];
static _Alignas(64) char memory[2][1 << 18], pool[3][1 << 16];
static int8_t x[ONE_INPUT_X_COUNT], y[3][ONE_OUTPUT_Y_COUNT];

#define RUN(model, npu, y) \\
    (model##_init(&(model##_pools)POOLS, &(model##_devices){npu}) || \\
     model##_run(&(model##_inputs){x}, &(model##_outputs){y}, &(model##_pools)POOLS, &(model##_devices){npu}) || \\
     model##_deinit(&(model##_pools)POOLS, &(model##_devices){npu}))

int main(void)
{
    for (int i = 0; i < ONE_INPUT_X_COUNT; i++) x[i] = (int8_t)(i % 255 - 127);
    for (int i = 0; i < 2; i++) npu_init(&npus[i], i, memory[i], sizeof memory[i]);
    if (RUN(one, &npus[0], y[0]) || !npus[0].commands || npus[1].commands) return 1;
    if (RUN(one, &npus[1], y[1]) || RUN(two, &npus[1], y[2]) || npus[1].commands != 2 * npus[0].commands) return 2;
    npu_init(&npus[0], 0, memory[0], 64);
    int32_t status = one_init(&(one_pools)POOLS, &(one_devices){&npus[0]});
    if (status != NPU_OUT_OF_MEMORY || one_error(status)) return 3;
    for (size_t i = 0; i < sizeof y; i++) printf("%d ", ((int8_t *)y)[i]);
    return 0;
}
"""


def on_npu(path, folder, cpu, *flags, name="model"):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    devices = [{"kind": "npu", "weigh_costs": False}]
    target = json.dumps({"kind": "composite", "host": {"kind": "llvm", "cpu": host_for(cpu)}, "devices": devices})
    with temporary_plugin():
        library = Library(path, folder, cpu, "--target", target, "--plugin", NPU / "backend.py", *flags, name=name)
    assert "void *npu_0;" in library.header
    return library


@pytest.mark.parametrize("cpu", ["native", "cortex-m55", "c99-32"])
def test_the_example_creates_its_devices(tmp_path, cpu):
    model = build_case("network-int8")
    path, (x,) = model.save(tmp_path / "model.tflite"), model.sample_inputs().values()
    np.testing.assert_array_equal(on_npu(path, tmp_path, cpu).run(x).outputs, micro(path)(x))


def test_python_needs_no_plug_in_for_a_shared_library(tmp_path):
    model = build_case("network-int8")
    path, (x,) = model.save(tmp_path / "model.tflite"), model.sample_inputs().values()
    on_npu(path, tmp_path, "native", "--shared")
    np.testing.assert_array_equal(ir.compile(tmp_path / "libmodel.so")(x), micro(path)(x)[0])


def test_models_share_the_callers_devices(tmp_path):
    paths, libraries = [], []
    for seed, name in enumerate(("one", "two")):
        model = build_case("conv-int8", seed)
        model.inputs[0].name, model.operators[-1][2].name = "x", "y"
        paths.append(model.save(tmp_path / f"{name}.tflite"))
        libraries.append(on_npu(paths[-1], tmp_path, "native", name=name))
    pools = re.findall(r'/\* Pool "[^"]*"(, on)?', libraries[0].header)
    fields = ", ".join("NULL" if is_on_device else f"pool[{at}]" for at, is_on_device in enumerate(pools))
    (tmp_path / "sharing.c").write_text(SHARING.replace("POOLS", f"{{{fields}}}"))
    linked = [part for library in libraries for part in library.link_arguments]
    printed = Program(tmp_path / "sharing", [tmp_path / "sharing.c", f"-I{NPU}", *STRICT, *linked]).run().printed
    x = (np.arange(9 * 8 * 16) % 255 - 127).astype(np.int8).reshape(1, 9, 8, 16)
    wanted = [micro(path)(x)[0] for path in (paths[0], *paths)]
    np.testing.assert_array_equal(np.array(printed.split(), np.int8), np.ravel(wanted))
