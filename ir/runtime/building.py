"""From a lowered module to machine code for this process."""

from __future__ import annotations

from dataclasses import replace

from ir.codegen.llvm.objects import object_codes
from ir.codegen.llvm.translate import translate
from ir.core.module import ModuleOp
from ir.dialects import dev, rt
from ir.dialects.rt.simulator import bytes_of
from ir.runtime.image import ModelImage
from ir.runtime.jit import cpu_features
from ir.runtime.weights import Blob, settle
from ir.support.errors import Error
from ir.support.progress import doing
from ir.target.compiled import backend_of
from ir.target.host import NATIVE, Cpu, host_of, native_machine


def runnable_machine(module: ModuleOp) -> Cpu:
    """The module's host, which must be one whose code runs here."""
    host, native = host_of(module), native_machine()
    machine = host.machine
    if host.cpu == NATIVE:
        return machine
    wanted = {feature[1:] for feature in machine.features}
    if machine.triple.split("-")[0] != native.triple.split("-")[0] or not wanted <= cpu_features():
        raise Error(f"this machine cannot run code for '{host.cpu}'; build it with ir-compile, or interpret it")
    # A CPU's name implies more features than Graft lists for it.
    return replace(machine, features=(*machine.features, *(each for each in native.features if each[0] == "-")))


def build(module: ModuleOp) -> ModelImage:
    """`module` has been through `unpacked-api`, and is taken apart."""
    doing("generating machine code")
    machine, interface = runnable_machine(module), rt.interface_of(module)
    translation = translate(module, machine, {name: name for name in (interface.init, interface.run, interface.deinit)})
    objects = object_codes(translation.parts, machine)
    weights, contents = {}, {}
    while translation.weights:
        name, (array, alignment) = translation.weights.popitem()
        weights[name] = Blob.of(bytes_of(array), alignment)
        contents[weights[name]] = bytes_of(array)
    # Only the first x86-64 has no extension listed, and an Arm CPU must refuse its code too.
    listed = {each[1:] for each in machine.features if each[0] == "+"} or {"sse2"}
    features = cpu_features() if host_of(module).cpu == NATIVE else listed
    # Weights are laid out in the order of their first use.
    contents = dict(reversed(contents.items()))
    offloaded = _keep_offloaded(module)
    return ModelImage(
        interface, objects, tuple(sorted(features)), translation.imports, weights, settle(contents), offloaded
    )


def _keep_offloaded(module: ModuleOp) -> ModuleOp | None:
    """Strip the module of all but its devices and regions, so that its constants are freed as they are copied."""
    for op in module.block:
        if not isinstance(op, dev.Device) and backend_of(op) is None:
            op.detach().attributes.clear()
    return module if module.block.first else None
