"""The host's kernel generators."""

from __future__ import annotations

from typing import Any

from ir.core.metadata import thread_count
from ir.core.module import ModuleOp
from ir.core.sizing import recorded_dimensions
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.rewrites import rules_for
from ir.kernels.fusion.generator import Generators
from ir.kernels.fusion.precedents import Precedents
from ir.kernels.microkernels import MICROKERNELS
from ir.support.plugins import Catalogue, name_of_subclass
from ir.target.host import host_of

GENERATORS: Catalogue[type[HostGenerator[Any]]] = Catalogue(
    "kernel generator",
    {
        "chain": "ir.kernels.cpu.chain:Chain",
        "integer_depthwise": "ir.kernels.cpu.integer_depthwise:IntegerDepthwise",
        "coded": "ir.kernels.contraction.coded:Coded",
        "product": "ir.kernels.contraction.direct:Direct",
        "winograd": "ir.kernels.contraction.winograd:Winograd",
        "sparse": "ir.kernels.contraction.sparse:Sparse",
        "clipped": "ir.kernels.contraction.clipped:Clipped",
        "strassen": "ir.kernels.contraction.strassen:Strassen",
        "attention": "ir.kernels.cpu.attention:Attention",
        "extremes": "ir.kernels.cpu.extremes:Extremes",
        "rows": "ir.kernels.cpu.rows:Rows",
        "loops": "ir.kernels.cpu.loops:Loops",
        "sequential": "ir.kernels.cpu.sequential:Sequential",
    },
    name_of_subclass(HostGenerator),
)
"""In order of preference, after those of plug-ins."""


def host_generators(module: ModuleOp) -> Generators[HostGenerator[Any]]:
    host, threads, dimensions = host_of(module), thread_count(module), recorded_dimensions(module)
    tiers: dict[str, list[HostGenerator[Any]]] = {}
    for kind in GENERATORS.all():
        tiers.setdefault(kind.rivalry or kind.name, []).append(kind(host, threads, dimensions))
    hardware = host.machine, [(kind.name, kind.version) for kind in MICROKERNELS.all()]
    precedents = Precedents(is_kept=any(len(each.sizes) > 1 for each in dimensions))
    return Generators(
        list(tiers.values()),
        repr(hardware),
        host.machine.alignment,
        precedents=precedents,
        rewrites=rules_for(host.machine),
    )
