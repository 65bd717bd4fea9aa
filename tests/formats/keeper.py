"""The back end of `2/kept`. It raises to the power that it finds kept with the region."""

import numpy as np

from ir import api


class Keeper(api.Backend):
    name = "keeper"
    patterns = (api.pattern("square", api.nn.Mul),)

    def codegen(self, region):
        (power,) = region.kept
        return api.PythonFunction(lambda x, y: np.power(x, power, out=y), kept=region.kept)
