"""A back end in C that uses all of the device interface: opaque handles, constants, scratch space and state.

`PROBE_FAIL=open` in the environment makes that hook, or `call` or `init`, return status 77. The device passes for
a CUDA one in DLPack. A handle is the complement of an address, so the host faults if it reads through one.
"""

from dataclasses import dataclass
from typing import ClassVar

from ir import api

DRIVER = api.CSource(
    r"""
int probe_fails(const char *what) {
    const char *chosen = getenv("PROBE_FAIL");
    return chosen && !strcmp(chosen, what) ? 77 : 0;
}
char *probe_bytes(void *buffer, size_t offset) { return (char *)~(uintptr_t)buffer + offset; }
int32_t probe_create(int32_t index, void **handle) {
  *handle = (void *)(intptr_t)(index + 1);
  return probe_fails("create");
}
int32_t probe_destroy(void *handle) { return 0; }
int32_t probe_allocate(size_t bytes, void **buffer, void *handle) {
    if (!probe_fails("allocate")) *buffer = (void *)~(uintptr_t)malloc(bytes);
    return probe_fails("allocate");
}
int32_t probe_free(void *buffer, void *handle) { free(probe_bytes(buffer, 0)); return probe_fails("free"); }
int32_t probe_copy_in(void *to, size_t offset, const void *from, size_t bytes, void *handle) {
    memcpy(probe_bytes(to, offset), from, bytes);
    return probe_fails("copy_in");
}
int32_t probe_copy_out(void *to, void *from, size_t offset, size_t bytes, void *handle) {
    memcpy(to, probe_bytes(from, offset), bytes);
    return probe_fails("copy_out");
}
int32_t probe_copy(void *to, size_t to_offset, void *from, size_t offset, size_t bytes, void *handle) {
    memmove(probe_bytes(to, to_offset), probe_bytes(from, offset), bytes);
    return 0;
}
"""
    + "".join(
        f'int32_t probe_{hook}(void *handle) {{ return probe_fails("{hook}"); }}\n'
        for hook in ("wait", "activate", "deactivate", "open", "close")
    ),
    includes=["stdlib.h", "string.h"],
)


class ProbeDevice(api.Device):
    name = "probe"
    prefix = "probe"
    own_memory = True
    alignment = 16
    dlpack_type = 2
    statuses: ClassVar = {77: "as ordered"}
    hooks = (
        *("create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy"),
        *("wait", "activate", "deactivate", "open", "close"),
    )

    def driver(self):
        return DRIVER


def same_shapes(match):
    if any(value.type.shape != match.result.shape for value in match.inputs):
        return api.Miss("it does not broadcast")
    return None


@dataclass
class Probe(api.Backend):
    name = "probe"
    device = ProbeDevice
    patterns = (api.pattern("add", api.nn.Add, check=same_shapes),)

    error: float = 0.0
    """Added to every sum."""

    def codegen(self, region):
        body = ['if (probe_fails("call")) return 77;', "if (*(int *)state != 42) return 1;"]
        for step in region.steps:
            operands = [region.buffer(value) for value in (*step.root.operands, step.result)]
            a, b, total = (f"((float *)probe_bytes({buffer.c_argument}))[i]" for buffer in operands)
            body.append(f"for (int i = 0; i < {step.result.shaped.count}; i++) {total} = {a} + {b} + {self.error}f;")
        init = ['if (probe_fails("init")) return 77;', "*state = malloc(sizeof(int));", "*(int *)*state = 42;"]
        declarations = "int probe_fails(const char *);\nchar *probe_bytes(void *, size_t);\n"
        text = declarations + region.c_function(body, init, ["free(state);"])
        return api.CSource(text, includes=["stdlib.h"], needs=[DRIVER])
