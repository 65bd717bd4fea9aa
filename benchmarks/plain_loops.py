"""The yardstick for the host `c99`: an int8 model as calls to the plain loops of `plain_loops.h`."""

from pathlib import Path

import numpy as np

from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.dialects import func, nn
from ir.support.lazy import Array
from tests.support.c_programs import Program

MAIN = """#include <stdio.h>
#include <stdint.h>
extern const int8_t *const result;
int32_t baseline(void);
int main(void) { baseline(); for (int i = 0; i < %d; i++) printf("y=%%d\\n", result[i]); return 0; }
"""


def _braced(*values: int) -> str:
    return "{" + ", ".join(map(str, values)) + "}"


class PlainC:
    """A model as calls into `plain_loops.h`. Its transposes do nothing there, since all stays channels-last."""

    def __init__(self, module: ModuleOp, x: Array) -> None:
        self.data: list[str] = []
        self.calls: list[str] = []
        (function,) = module.find_all(func.Func)
        self.names = {function.block.arguments[0]: self.constant("int8_t", x)}
        self.result = function.block.terminator.operands[0]
        self.softmax = self.result.producer if isinstance(self.result.producer, nn.QuantizedSoftmax) else None
        self.result = self.softmax.x if self.softmax else self.result
        result = self.buffer(self.result)
        body = "\n".join([*self.calls, "return 0;"])
        parts = ['#include "plain_loops.h"', *self.data, f"const int8_t *const result = {result};"]
        self.source = "\n".join([*parts, f"int32_t baseline(void) {{\n{body}\n}}\n"])

    def constant(self, type: str, array: Array) -> str:
        self.data.append(f"static const {type} data{len(self.data)}[] = {_braced(*array.flat)};")
        return f"data{len(self.data) - 1}"

    def buffer(self, value: Value) -> str:
        op = value.producer
        if isinstance(op, nn.Transpose | nn.Reshape):
            return self.buffer(op.x)
        if op is not None and value not in self.names:
            name = self.names[value] = f"buffer{len(self.names)}"
            self.data.append(f"static int8_t {name}[{value.shaped.count}];")
            self.calls.append(self.call(op, name))
        return self.names[value]

    def call(self, op: Op, y: str) -> str:
        def image(value: Value) -> str:
            return "(image)" + _braced(*(value.shape[2:] or (1, 1)), value.shape[1])

        if isinstance(op, nn.QuantizedAveragePool):
            assert op.y.shape[2:] == (1, 1)
            return f"global_average({self.buffer(op.x)}, {image(op.x)}, {y});"
        assert isinstance(op, nn.QuantizedAdd | nn.Requantize), op
        range = "(output_range)" + _braced(op.zero_point, *op.bounds)
        if isinstance(op, nn.QuantizedAdd):
            operands = f"{self.buffer(op.a)}, {op.a_zero_point}, {self.buffer(op.b)}, {op.b_zero_point}"
            factors = self.constant("factor", np.array(op.factors) * [1, -1])
            return f"add({operands}, {factors}, {range}, {y}, {op.y.shaped.count});"
        last = op.x.producer
        layer = last.a.producer if isinstance(last, nn.Add) else last
        assert last is not None and isinstance(layer, nn.Conv | nn.MatMul)
        x, weights, bias = layer.operands[0], np.asarray(layer.operands[1].constant), last.operands[-1].constant
        if isinstance(layer, nn.Conv):
            weights, window = np.moveaxis(weights, 1, -1), _braced(*layer.window, *layer.strides, *layer.pads[:2])
        else:
            weights, window = weights.T, _braced(1, 1, 1, 1, 0, 0)
        pairs = np.stack([np.resize(np.asarray(part.constant), len(weights)) for part in op.operands[1:]], 1)
        return (
            f"convolve({self.buffer(x)}, {image(x)}, {layer.zero_point}, {self.constant('int8_t', weights)}, "
            f"(window){window}, {getattr(layer, 'groups', 1)}, {self.constant('int32_t', np.asarray(bias))}, "
            f"{self.constant('factor', pairs)}, {range}, {y}, {image(op.y)});"
        )

    def measure(self, folder: Path, cpu: str) -> tuple[Array, int]:
        """The model's output, and the instructions that it took."""
        (folder / "plain.c").write_text(self.source)
        (folder / "plain_main.c").write_text(MAIN % self.result.shaped.count)
        sources = [f"-I{Path(__file__).parent}", folder / "plain.c", folder / "plain_main.c"]
        outcome = Program(folder / "plain", sources, cpu, measured="baseline").run()
        y = np.array([[int(line[2:]) for line in outcome.printed.split() if line.startswith("y=")]], np.int8)
        if self.softmax:
            y = self.softmax.evaluate(y, np.asarray(self.softmax.powers.constant))
        return y, outcome.instructions
