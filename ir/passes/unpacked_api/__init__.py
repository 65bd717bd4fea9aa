"""The `unpacked-api` pass."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.dialects import func, memref, rt
from ir.dialects.rt.base import INTERFACE
from ir.passes.bufferize import settle_entry
from ir.passes.unpacked_api.admission import Admission
from ir.passes.unpacked_api.dims import Dims
from ir.passes.unpacked_api.entries import Entries
from ir.passes.unpacked_api.functions import convert_functions
from ir.passes.unpacked_api.ports import describe_ports
from ir.passes.unpacked_api.resources import Resources
from ir.passes.unpacked_api.sites import number_sites
from ir.passes.unpacked_api.survey import survey
from ir.rewrite.passes import Pass
from ir.support.interface import DLPACK_OTHER, DeviceInstance, Interface


@dataclass(frozen=True)
class UnpackedApi(Pass):
    """Make functions take bare pointers and return an `i32` status, and add `init`, `run` and `deinit`.

    Each function gains, after its own arguments, the pools and the device handles that it uses, and then any table of
    named sizes. With such sizes, `run` first takes a struct of them, and checks it before anything else. A model
    with carried values also gets `reset`.
    """

    name = "unpacked-api"

    all_sizes: bool = field(default=False, metadata={"help": "Have `run` write all the sizes that depend on data"})

    def run(self, module: ModuleOp) -> None:
        settle_entry(module)
        signature = metadata.signature_of(module)
        entry = func.callee_of(module, signature.function)
        functions = survey(module)
        dims = Dims(module, signature, functions, self.all_sizes)
        resources = Resources(module, functions, dims)
        inputs, outputs = describe_ports(signature, entry, dims)
        admission = Admission(functions[entry], functions, resources)
        parameters, results = entry.function_type.inputs, entry.function_type.results
        sites = number_sites(functions, resources)
        convert_functions(functions, resources)
        entries = Entries(resources, sites)
        deinit = entries.deinit()
        init = entries.init(deinit)
        reset = entries.reset()
        run = entries.run(functions[entry], admission, inputs, outputs, parameters, results)
        devices = tuple(
            DeviceInstance(
                device.instance,
                device.prefix,
                device.hooks,
                device.pointer_arithmetic,
                device.dlpack_type or DLPACK_OTHER,
            )
            for device in resources.devices.values()
        )
        reentrant = not (
            devices or resources.regions or resources.counts_runs or any(map(_may_keep_state, module.block))
        )
        pools, table = resources.caller_pools(), tuple(sites.table)
        interface = Interface(inputs, outputs, pools, devices, table, reentrant, init, run, deinit, dims=dims.struct)
        carried, held = dims.carried.tensors(), dims.carried.held_sizes()
        rt.record_interface(module, replace(interface, carried=carried, held=held, reset=reset))

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        return None if INTERFACE in module.attributes else "the module has no entry points"


def _may_keep_state(op: object) -> bool:
    return (isinstance(op, memref.Global) and not op.constant) or (isinstance(op, func.Func) and op.is_declaration)
