"""A plug-in for call_overhead.py: back ends whose regions do one operation on one number."""

from __future__ import annotations

from ir import api

_HOOKS = ("wait", "activate", "deactivate", "open", "close")


class Idle(api.Device):
    """Works on the host's memory, and has hooks that do nothing."""

    name = "idle"
    hooks = _HOOKS

    def driver(self) -> api.CSource:
        return api.CSource("".join(f"int32_t {self.prefix}_{hook}(void *handle) {{ return 0; }}\n" for hook in _HOOKS))


class Adder(api.Backend):
    name = "adder"
    patterns = (api.pattern("+", api.nn.Add),)

    def codegen(self, region: api.Region) -> api.Artifact:
        (step,) = region.steps
        a, b, result = (buffer.name for buffer in step.buffers)
        return api.CSource(region.c_function(f"*{result} = *{a} {step.name} *{b};"))


class Subtracter(Adder):
    name = "subtracter"
    patterns = (api.pattern("-", api.nn.Sub),)


class DeviceAdder(Adder):
    name = "device_adder"
    device = Idle


class DeviceSubtracter(Subtracter):
    name = "device_subtracter"
    device = Idle
