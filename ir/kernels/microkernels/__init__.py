"""For each kind of CPU and set of element types: the innermost step of a contraction, its packing and its cost."""

from __future__ import annotations

from ir.kernels.microkernels.base import Microkernel
from ir.support.plugins import Catalogue, name_of_subclass

__all__ = ["MICROKERNELS", "Microkernel"]

MICROKERNELS: Catalogue[type[Microkernel]] = Catalogue(
    "microkernel",
    {
        "vdpbf16ps": "ir.kernels.microkernels.floats:Bf16Pairs",
        "multiply_add": "ir.kernels.microkernels.floats:MultiplyAdd",
        "doubles": "ir.kernels.microkernels.floats:Doubles",
        "vpdpbusd": "ir.kernels.microkernels.x86:BytesByVnni",
        "pmaddwd": "ir.kernels.microkernels.x86:Pairs",
        "pmaddubsw": "ir.kernels.microkernels.x86:BytesByHalves",
        "pmaddubsw_twice": "ir.kernels.microkernels.x86:BytesByHalvesTwice",
        "sdot": "ir.kernels.microkernels.neon:BytesByDot",
        "smlal": "ir.kernels.microkernels.neon:WideningMultiply",
        "vmlava": "ir.kernels.microkernels.cortex_m:BytesAcross",
        "smlad_row": "ir.kernels.microkernels.cortex_m:ScalarRow",
        "smlad_bytes": "ir.kernels.microkernels.cortex_m:ScalarBytes",
        "smlad": "ir.kernels.microkernels.cortex_m:ScalarPairs",
        "scalar_bytes": "ir.kernels.microkernels.scalar:Bytes",
        "scalar_halves": "ir.kernels.microkernels.scalar:Halves",
        "codes_vpdpbusd": "ir.kernels.microkernels.codes:CodesByVnni",
        "codes_pmaddubsw": "ir.kernels.microkernels.codes:CodesByHalves",
        "codes_pmaddwd": "ir.kernels.microkernels.codes:CodesByPairs",
        "codes_sdot": "ir.kernels.microkernels.codes:CodesByDot",
        "codes_multiply_add": "ir.kernels.microkernels.codes:CodesAsFloats",
    },
    name_of_subclass(Microkernel),
)
"""In order of preference, after those of plug-ins."""
