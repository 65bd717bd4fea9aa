"""Back ends that ask for opened ops, a precision and a layout."""

from ir import api
from ir.api import nn


def is_small(match):
    return api.Miss("too wide") if match.result.shape[-1] > 8 else None


class Matrix(api.Backend):
    name = "matrix"
    prepare = (api.expand(nn.Conv),)
    precision = api.types.BF16
    patterns = (api.pattern("dense", api.optional(nn.Relu), nn.MatMul, check=is_small),)


class Images(api.Backend):
    name = "images"
    patterns = (api.pattern("pool", nn.MaxPool, layouts=api.CHANNELS_LAST), api.pattern("exp", nn.Exp))
