"""Carried state in a C library, and on the command line."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.carried_models import CACHE, assert_same, by_hand, decoder, decoder_inputs, empty_cache, saved

import ir

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

CARRY = ["--carry", "present.*=past.*"]

SUMS = """sums (float[2, n] x, float[2, kept] "past.x") => (float[2, 1] y, float[2, ?] "present.x")
    <int64[1] axis = {1}> {
    "present.x" = Concat<axis = 1>("past.x", x)
    y = ReduceSum("present.x", axis)
}"""

PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#include "sums.h"

static _Alignas(64) uint8_t workspace[1 << 12], carried[2][SUMS_POOL_CARRIED_BYTES];

static void step(int state, int count, float value)
{
    float x[] = {value, value, value, value}, y[2];
    sums_pools pools = {.carried = carried[state]};
    sums_dims dims = {.n = count};
    WORKSPACE;
    int32_t status = sums_run_sized(&dims, &(sums_inputs){x}, &(sums_outputs){y}, &pools, NULL);
    if (status) printf("%s\n", sums_error(status));
    else printf("%g after %d\n", y[1], (int)dims.kept);
}

int main(void)
{
    memset(carried, 0x55, sizeof carried);
    sums_init(&(sums_pools){.carried = carried[0]}, NULL);
    sums_reset(&(sums_pools){.carried = carried[1]}, NULL);
    step(0, 2, 1), step(1, 1, 10), step(0, 3, 1), step(0, 2, 1), step(0, 1, 1), step(1, 2, 10);
    sums_reset(&(sums_pools){.carried = carried[0]}, NULL);
    step(0, 1, 7);
    puts(sums_error(sums_reset(&(sums_pools){0}, NULL)));
    return workspace[0];
}
"""


def tool(name, *arguments):
    command = [Path(sys.executable).with_name(name), *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


def printed_by(program, tmp_path, library, *flags):
    dims = ["--dim", "n=1..2", "--dim", "kept=0..3", *flags]
    built = tool("ir-compile", saved(tmp_path, SUMS), "--name", "sums", "-o", tmp_path, *CARRY, *dims)
    assert built.returncode == 0, built.stderr
    has_workspace = "WORKSPACE" in (tmp_path / "sums.h").read_text()
    (tmp_path / "app.c").write_text(program.replace("WORKSPACE", "pools.workspace = workspace" * has_workspace))
    subprocess.run(["cc", "-Wall", "-Werror", "app.c", library, "-lm", "-o", "app"], cwd=tmp_path, check=True)
    return subprocess.check_output(tmp_path / "app", text=True).splitlines()


@pytest.mark.parametrize(("host", "library"), [("llvm", "libsums.a"), ("c99", "sums.c")])
def test_two_states_one_of_which_fills_up(tmp_path, host, library):
    assert printed_by(PROGRAM, tmp_path, library, "--target", host) == [
        "2 after 0",
        "10 after 0",
        "dimension 'n' must be at most 2",
        "4 after 2",
        "the carried state is full: dimension 'kept' must be at most 3",
        "30 after 1",
        "7 after 0",
        "the pool 'carried' is NULL",
    ]
    assert b"alloc" not in (tmp_path / library).read_bytes()


PACKED = r"""
#include <stdio.h>
#include "sums.h"

typedef struct {
    void *data; int32_t device[2], rank; uint8_t code, bits; uint16_t lanes; int64_t *shape, *strides; uint64_t offset;
} Tensor;
static _Alignas(64) uint8_t workspace[1 << 12], carried[SUMS_POOL_CARRIED_BYTES];

int main(void)
{
    _Alignas(64) float x[] = {1, 1, 2, 2}, y[2];
    Tensor input = {x, {1, 0}, 2, 2, 32, 1, (int64_t[]){2, 2}}, output = {y, {1, 0}, 2, 2, 32, 1, (int64_t[]){2, 1}};
    sums_pools pools = {.carried = carried};
    WORKSPACE;
    int32_t status = sums_init(&pools, NULL);
    while (!status && !(status = sums_packed((void *[]){&input, &output}, 2, &pools, NULL))) printf("%g ", y[1]);
    puts(sums_error(status));
    return 0 * workspace[0];
}
"""


def test_the_entry_for_dlpack_steps_too(tmp_path):
    (line,) = printed_by(PACKED, tmp_path, "libsums.a", "--shared")
    assert line == "4 8 the carried state is full: dimension 'kept' must be at most 3"


def test_a_library_needs_a_bound_on_its_cache(tmp_path):
    refused = tool("ir-compile", saved(tmp_path, SUMS), "--name", "sums", "-o", tmp_path, *CARRY, "--dim", "n=1..2")
    assert refused.returncode == 1 and "add --dim kept=0..MOST," in refused.stderr


def test_bounds_may_follow_the_import_and_python_loads_the_library(tmp_path):
    path, text = decoder(tmp_path), tmp_path / "decoder.mlir"
    assert tool("ir-import", path, *CARRY, "-o", text).returncode == 0
    dims = ["--dim", "batch=1..2", "--dim", "seq=1..4", "--dim", "total=1..8"]
    built = tool("ir-compile", text, "--name", "decoder", "-o", tmp_path, "--shared", *dims)
    assert built.returncode == 0, built.stderr
    subprocess.run("cc main.c libdecoder.a -lm -o example && ./example", shell=True, cwd=tmp_path, check=True)
    model, steps = ir.compile(tmp_path / "libdecoder.so"), list(decoder_inputs([4, 3, 1], batch=2))
    for inputs, wanted in zip(steps, by_hand(path, empty_cache(2), steps), strict=True):
        assert_same(model.run(inputs), wanted)
    with pytest.raises(ir.Error, match="compiled already"):
        ir.compile(tmp_path / "libdecoder.so", carry=CACHE)
    assert np.shape(model.state.read()["past.key"]) == (2, 2, 8, 8)


@pytest.mark.parametrize("flags", [["--check", "--bench", "--profile", "--runs", "2", "--explain"], ["--interpret"]])
def test_ir_run_takes_a_first_step(tmp_path, flags):
    ran = tool("ir-run", decoder(tmp_path), *CARRY, "--random-inputs", *flags)
    assert ran.returncode == 0 and "y: float32[1, 2, 128, 8]" in ran.stdout, ran.stderr


@pytest.mark.parametrize("bounds", [[], ["--dim", "n=1..4", "--dim", "kept=0..8"]])
def test_layers_are_compared_without_their_unused_room(tmp_path, bounds):
    ran = tool("ir-run", saved(tmp_path, SUMS), *CARRY, *bounds, "--random-inputs", "--check", "--per-layer")
    assert ran.returncode == 0 and "y: float32[2, 1]" in ran.stdout, ran.stderr
