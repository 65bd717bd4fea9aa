"""The `c` back end: readable C for elementwise ops, matmul and convolution, built with the system's compiler."""

from __future__ import annotations

from ir import api
from ir.backends.c.generator import RegionWriter


def _has_c_types(match: api.Match) -> api.Miss | None:
    for value in (*match.inputs, match.result):
        if value.element in (api.types.F16, api.types.BF16):
            return api.Miss(f"C has no portable type for {value.element}")
    return None


def _is_elementwise(match: api.Match) -> api.Miss | None:
    if getattr(type(match.root), "element", None) is api.Elementwise.element or len(match.root.results) > 1:
        return api.Miss(f"{match.root.name} does not say how to compute one element")
    return _has_c_types(match)


class C(api.Backend):
    """Readable C for elementwise ops, matmul and convolution."""

    name = "c"
    takes_runtime_sizes = True
    patterns = (
        api.pattern("elementwise", api.Elementwise, check=_is_elementwise, reads=["half_even"]),
        api.pattern("matmul", api.nn.MatMul, check=_has_c_types),
        api.pattern("conv", api.nn.Conv, check=_has_c_types),
    )

    def codegen(self, region: api.Region) -> api.Artifact:
        return RegionWriter(region).source()

    def missing(self) -> str | None:
        return api.missing_compiler()
