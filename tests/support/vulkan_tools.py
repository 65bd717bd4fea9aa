"""Khronos's validator of SPIR-V, its validation layer, and a spy on the calls into Vulkan."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

from ir.backends.vulkan.device import VulkanDevice
from ir.backends.vulkan.limits import missing_driver

VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}


def missing():
    has_layer = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json").exists()
    if not (has_layer and shutil.which("spirv-val")):
        return "needs vulkan-validationlayers and spirv-tools"
    return missing_driver()


def messages(printed):
    return [line for line in printed.splitlines() if "Validation " in line]


def objections(code):
    done = subprocess.run(["spirv-val", "--target-env", "vulkan1.2", "-"], input=code, capture_output=True)
    return (done.stdout + done.stderr).decode() or done.returncode or None


_FORWARDER = """
int NAME(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
    long arguments[] = {a, b, c, d};
    int status = before("NAME", arguments);
    if (status) return status;
    status = ((int (*)())dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "NAME"))(a, b, c, d, e, f, g, h, i, j);
    after("NAME", arguments);
    return status;
}"""


class Spy:
    """A library that passes each call on to Vulkan's loader."""

    def __init__(self, folder):
        self.path = folder / "libvulkan_spy.so"
        self.reset()
        names = re.findall(r'declare \w+ @"(vk\w+)"', VulkanDevice().driver().text)
        source = "#include <dlfcn.h>\nint (*before)(), (*after)();"
        source += "".join(_FORWARDER.replace("NAME", name) for name in names)
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", self.path], input=source, text=True, check=True)
        hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
        self._library, self._hooks = ctypes.CDLL(self.path), {"before": hook(self._before), "after": hook(self._after)}
        for name, function in self._hooks.items():
            ctypes.c_void_p.in_dll(self._library, name).value = ctypes.cast(function, ctypes.c_void_p).value

    def reset(self):
        self.calls = []
        self.skipped = {}
        """The status that a call returns instead of being made, by its number in `calls`, or by its name."""
        self.edits = {}
        """By name, what is done with a function's first four arguments after it has run."""

    def _before(self, name, _):
        self.calls.append(name.decode())
        return self.skipped.get(len(self.calls) - 1) or self.skipped.get(name.decode(), 0)

    def _after(self, name, arguments):
        if edit := self.edits.get(name.decode()):
            edit(*arguments[:4])
        return 0
