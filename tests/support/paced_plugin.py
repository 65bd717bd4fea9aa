"""Simulated back ends whose times are far apart, or that go wrong, for `ir-run --measure`."""

import os
import signal
import time

import numpy as np

from ir import api
from ir.api import nn

SLOW_SECONDS = 0.1


class Paced(api.Backend):
    """It remembers each op's first result, and so takes no time, but for the kinds that it is `slow` at."""

    slow = ()
    patterns = (api.pattern("op", nn.MatMul | nn.Math | nn.Add),)

    def finish(self, output):
        pass

    def codegen(self, region):
        delay = SLOW_SECONDS * any(isinstance(op, self.slow) for op in region.ops)
        values = {value: value.constant for op in region.ops for value in op.operands}
        known = []

        def run(*buffers):
            if not known:
                values.update(zip(region.inputs, buffers, strict=False))
                for op in region.ops:
                    values[op.result] = op.evaluate(*map(values.get, op.operands))
                known.extend(values[value] for value in region.outputs)
            for output, array in zip(buffers[len(region.inputs) :], known, strict=True):
                output[...] = array
                self.finish(output)
            if delay:
                time.sleep(delay)

        return api.PythonFunction(run)


class Products(Paced):
    name = "products"
    slow = nn.Add


class Slow(Paced):
    name = "slow"
    slow = api.Op


class Wrong(Paced):
    name = "wrong"

    def finish(self, output):
        output.flat[-1] += np.abs(output).max()


class Crashing(Paced):
    name = "crashing"

    def finish(self, output):
        os.kill(os.getpid(), signal.SIGKILL)


class Broken(Paced):
    name = "broken"

    def codegen(self, region):
        raise api.Error("no licence")


class Absent(Paced):
    name = "absent"

    def missing(self):
        return "install it"
