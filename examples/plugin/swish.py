"""A plug-in that adds a dialect, an op with its lowering, and a pass.

ir-opt examples/plugin/swish.mlir --plugin examples/plugin/swish.py --find-swish
ir-run examples/plugin/swish.mlir --plugin examples/plugin/swish.py --random-inputs --check
"""

from dataclasses import dataclass, field

import numpy as np

from ir import api

demo = api.Dialect("demo", "Ops from the example plug-in.")


@demo.op("swish")
class Swish(api.TensorOp):
    """`x * sigmoid(beta * x)`."""

    x = api.operand(api.constraints.tensor(api.constraints.FLOAT))
    beta = api.attribute(float, default=1.0)
    y = api.result()

    def infer(self):
        return self.x.type

    def evaluate(self, x):
        """The meaning, for the interpreter and for constant folding."""
        return (x / (1 + np.exp(-self.beta * x.astype(np.float64)))).astype(x.dtype)

    def legalize(self, build):
        """The lowering, in terms of ops that every target can compile."""
        beta = api.nn.constant(build, self.beta, self.x.element)
        gate = build(api.nn.Sigmoid, build(api.nn.Mul, self.x, beta))
        return build(api.nn.Mul, self.x, gate)


@dataclass(frozen=True)
class FindSwish(api.Pass):
    """Turn `x * sigmoid(x)` into `demo.swish`."""

    name = "find-swish"
    old_names = ("find-silu",)

    shared: bool = field(default=False, metadata={"help": "Do so even if the sigmoid has other users"})

    def run(self, module):
        @api.rule
        def swish(op: api.nn.Mul, build):
            for x, gate in ((op.a, op.b), (op.b, op.a)):
                if isinstance(gate.producer, api.nn.Sigmoid) and gate.producer.x is x:
                    if not gate.has_one_use and not self.shared:
                        return api.Miss("the sigmoid has other users")
                    return build(Swish, x)
            return None

        api.apply_rules(module.find_all(api.nn.Mul), [swish])
