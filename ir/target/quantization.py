"""The quantiser's schemes, and what hardware asks of the scales and zero points that it chooses."""

from __future__ import annotations

from dataclasses import dataclass

from ir.support.errors import Error, either

STATIC, DYNAMIC, INT4 = SCHEMES = ("int8", "int8-dynamic", "int4")


@dataclass(frozen=True, kw_only=True)
class Quantization:
    """By default, activations are `i8` with any scale and zero point, and weights have a scale for each channel.

    Weights are always `i8` from -127 to 127, with no zero point.
    """

    symmetric: bool = False
    """The zero point of every activation is the middle of its type: 0 for `i8`."""
    per_tensor: bool = False
    """One scale serves all the channels of a layer's weights."""
    powers_of_two: bool = False
    """Every scale is one, so that a change of scale is a shift."""
    fixed_point: bool = False
    """TFLite's arithmetic, which needs no floats: every layer ends in bytes, by a multiplier and a shift."""
    unsigned: bool = False
    """Activations are `ui8`."""
    reduce_range: bool = False
    """Weights lie from -64 to 64, which an x86 CPU without VNNI multiplies faster."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, bool):
                raise Error(f"the quantisation constraint '{name}' must be True or False, not {value!r}")

    @property
    def names(self) -> tuple[str, ...]:
        """Of the constraints that hold, as the `quantize` pass spells them."""
        return tuple(name.replace("_", "-") for name, holds in vars(self).items() if holds)


def check_scheme(scheme: object) -> None:
    if scheme not in SCHEMES:
        raise Error(f"the quantisation scheme must be {either(SCHEMES)}, not {scheme!r}")
