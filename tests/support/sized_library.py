"""Calls a library's `run_sized` from C, on buffers of just the run's sizes with guard bytes round each."""

import re
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from .c_programs import STRICT, Library, Program, missing_tool

# The names of a run's files start with its number. An output's file starts with its shape.
_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

enum { MARGIN = 256, MARK = 0xFF };
typedef struct { uint8_t *data; size_t bytes; } guarded;
static guarded all[256];
static int count;
static uint8_t arena[ARENA_BYTES] __attribute__((aligned(MARGIN)));
static size_t used;

static void *take(size_t bytes)
{
    uint8_t *start = arena + used;
    used += (bytes / MARGIN + 3) * MARGIN;
    if (used > sizeof arena) exit(10);
    memset(start, MARK, (size_t)(arena + used - start));
    all[count++] = (guarded){start + MARGIN, bytes};
    return start + MARGIN;
}

static void check_guards(void)
{
    for (int at = 0; at < count; at++)
        for (int i = 0; i < MARGIN; i++)
            if (all[at].data[-1 - i] != MARK || all[at].data[all[at].bytes + (size_t)i] != MARK) exit(11);
}

/* Threads may write to the state pool at any time. */
static uint32_t checksum(const void *state)
{
    uint32_t sum = 0;
    for (int at = 0; at < count; at++)
        for (size_t i = 0; all[at].data != state && i < all[at].bytes; i++) sum = sum * 31 + all[at].data[i];
    return sum;
}

static FILE *open_file(int run, char role, int position, const char *mode)
{
    char path[32];
    sprintf(path, "%d%c%d", run, role, position);
    return fopen(path, mode);
}

static void *input(int run, int position)
{
    FILE *file = open_file(run, 'i', position, "rb");
    fseek(file, 0, SEEK_END);
    size_t bytes = (size_t)ftell(file);
    void *data = take(bytes);
    rewind(file);
    if (fread(data, 1, bytes, file) != bytes) exit(12);
    fclose(file);
    return data;
}

static void output(int run, int position, const void *data, size_t size, const int64_t *shape, int rank, int64_t total)
{
    FILE *file = open_file(run, 'o', position, "wb");
    fwrite(shape, sizeof *shape, (size_t)rank, file);
    fwrite(data, size, (size_t)total, file);
    fclose(file);
}

int main(void)
{
    model_pools pools = {POOLS};
    model_devices devices = {NULL};
    SET_UP
    if (model_init(&pools, &devices)) return 13;
    const size_t lasting = used;
    const int pool_count = count;
    static const model_dims trials[] = {TRIALS};
    static const int are_valid[] = {ARE_VALID};
    for (int run = 0; run < (int)(sizeof trials / sizeof *trials); run++, used = lasting, count = pool_count) {
        model_dims dims = trials[run];
        const int valid = are_valid[run];
        model_inputs inputs;
        model_outputs outputs;
        BEFORE
        const uint32_t before = valid ? 0 : checksum(STATE);
        int32_t status = model_run_sized(&dims, &inputs, &outputs, &pools, &devices);
        check_guards();
        const char *reason = status ? model_error(status) : "";
        printf("%s|%s\\n", !valid && checksum(STATE) == before ? "untouched" : "", reason ? reason : "a device's own");
        if (status) continue;
        AFTER
    }
    return model_deinit(&pools, &devices);
}
"""


def saved_model(folder, text, **shapes):
    """A model in ONNX's text form, with random weights of the given shapes."""
    model, random = (
        parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> graph {text}'),
        np.random.default_rng(0),
    )
    for name, shape in shapes.items():
        weights = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 2 else shape[0])
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


class Run(NamedTuple):
    outputs: list | None
    error: str
    is_untouched: bool


class SizedLibrary(Library):
    def __init__(self, model, folder, *flags, cpu="native", **options):
        if reason := missing_tool(cpu):
            pytest.skip(reason)
        super().__init__(model, folder, cpu, *flags, **options)

    def fields(self, struct):
        body = re.search(rf"typedef struct model_{struct} {{(.*?)}}", self.header, re.DOTALL)[1]
        return [field for field in re.findall(r"(\w+);", body) if field != "unused"]

    def macro(self, name):
        return int(re.search(rf"#define MODEL_{name} (\d+)", self.header)[1])

    def runs(self, *trials):
        """A trial is the values of the first dims, and then the inputs; or no inputs, if the dims should be refused."""
        before = [
            f"inputs.{field} = valid ? input(run, {at}) : take(8);" for at, field in enumerate(self.fields("inputs"))
        ]
        after, declared = [], re.findall(r'": (\w+)\[(.*)\n#define MODEL_OUTPUT_\w+_RANK (\d+)', self.header)
        for at, (field, (_, note, rank)) in enumerate(zip(self.fields("outputs"), declared, strict=True)):
            macro, size = f"MODEL_OUTPUT_{field.upper()}", f"sizeof *outputs.{field}"
            room = f"{macro}_COUNT" if "room" in note else f"{macro}_COUNT_AT(dims)"
            before += [f"if (valid && {room} > {macro}_COUNT) return 14;"] * ("room" not in note)
            before.append(f"outputs.{field} = take(valid ? (size_t){room} * {size} : 8);")
            shape = f"(const int64_t[]){macro}_SHAPE_AT(dims)" if int(rank) else "&dims.FIRST"
            after.append(f"output(run, {at}, outputs.{field}, {size}, {shape}, {rank}, {macro}_COUNT_AT(dims));")
        pools = [
            "NULL" if f'"{field}", on' in self.header else f"take(MODEL_POOL_{field.upper()}_BYTES)"
            for field in self.fields("pools")
        ]
        names = self.fields("dims")
        parts = {
            "ARENA_BYTES": str(sum(size + 1024 for role in ("INPUT", "OUTPUT", "POOL") for size in self.sizes(role))),
            "STATE": "pools.state" if "state" in self.fields("pools") else "NULL",
            "POOLS": ", ".join(pools) or "NULL",
            "SET_UP": "".join(
                f"if ({field.partition('_')[0]}_create(0, &devices.{field})) return 15;"
                for field in self.fields("devices")
            ),
            "TRIALS": ", ".join(
                "{" + ", ".join(f".{name} = {value}LL" for name, value in zip(names, dims, strict=False)) + "}"
                for dims, *_ in trials
            ),
            "ARE_VALID": ", ".join(str(int(len(trial) > 1)) for trial in trials),
            "BEFORE": "\n".join(before),
            "AFTER": "\n".join(after).replace("FIRST", names[0]),
        }
        (self.folder / "guarded.c").write_text(re.sub("|".join(parts), lambda match: parts[match[0]], _PROGRAM))
        for run, (_, *inputs) in enumerate(trials):
            for at, array in enumerate(inputs):
                (self.folder / f"{run}i{at}").write_bytes(np.asarray(array).tobytes())
        strict = STRICT if self.cpu == "native" else ()
        program = Program(self.folder / "guarded", [*strict, self.folder / "guarded.c", *self.link_arguments], self.cpu)
        lines = [line.partition("|") for line in program.run().printed.splitlines()]
        assert len(lines) == len(trials)
        return [
            Run(None if error else self._outputs(run, declared), error, bool(mark))
            for run, (mark, _, error) in enumerate(lines)
        ]

    def _outputs(self, run, declared):
        outputs = []
        for at, (dtype, _, rank) in enumerate(declared):
            data, start = (self.folder / f"{run}o{at}").read_bytes(), 8 * int(rank)
            outputs.append(np.frombuffer(data[start:], dtype).reshape(np.frombuffer(data[:start], np.int64)))
        return outputs
