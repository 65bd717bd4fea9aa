"""Work on constants alone is done when a model is compiled, and what repeats a constant takes no memory."""

import numpy as np
import pytest
from onnx import TensorProto
from support.onnx_graphs import Graph, canonical_ops, check

import ir
from ir.importers.onnx import import_model


def tiled(g):
    return g.Tile(g.normal(2, 100), [2048, 1])


def blocks(g):
    weights = g.random.integers(-9, 9, (4096, 100), np.int8)
    return g.DequantizeLinear(weights, abs(g.normal(4096, 4)), axis=1, block_size=32)


WORK = {
    "pad": lambda g: g.Pad(g.normal(4096, 100), [0, 0, 0, 28]),
    "pad of a splat": lambda g: g.Pad(g.Expand(2.0, [4096, 100]), [0, 0, 0, 28]),
    "outer sum": lambda g: g.Add(g.normal(4096, 1), g.normal(100)),
    "outer product": lambda g: g.MatMul(g.normal(4096, 2), g.normal(2, 100)),
    "gather": lambda g: g.Gather(g.normal(9, 100), np.arange(4096) % 9),
    "causal mask": lambda g: g.Trilu(g.Expand(1.0, [512, 512])),
    "sum of a repeat": lambda g: g.ReduceSum(tiled(g), [1]),
    "function of a repeat": lambda g: g.Exp(tiled(g)),
    "quantised blocks": blocks,
    "bit cast": lambda g: g.BitCast(g.normal(4096, 100).view(np.int32), to=TensorProto.FLOAT),
    "recurrent layer": lambda g: g.RNN(g.normal(99, 1, 2), g.normal(1, 3, 2), g.normal(1, 3, 3) / 4, hidden_size=3),
}


@pytest.mark.parametrize("name", WORK)
def test_only_the_work_on_inputs_is_left(name):
    g = Graph(26)
    constant = WORK[name](g)
    y = g.Mul(g.input(g.normal(*constant.shape)), constant)
    model = g.model(y)
    assert [op.name for op in canonical_ops(model)] == ["nn.mul"]
    check(g, y, expected=list(ir.interpret(import_model(model), g.feeds).values()))


def stored_bytes(g, y):
    arrays = [value.constant for op in canonical_ops(g.model(y)) for value in op.operands]
    return sum(array.nbytes for array in arrays if array is not None and any(array.strides))


REPEATS = {
    "tile": tiled,
    "function of a broadcast": lambda g: g.Exp(g.Expand(g.normal(100), [4096, 100])),
    "row plus a splat": lambda g: g.Add(g.normal(100), g.Expand(2.0, [4096, 100])),
    "zeros padded with zeros": lambda g: g.Pad(g.Expand(0.0, [4096, 100]), [0, 0, 0, 28]),
    "too large to store": lambda g: g.Add(g.normal(1 << 14, 1), g.normal(1 << 14)),
}


@pytest.mark.parametrize("name", REPEATS)
def test_repeats_stay_small(name):
    g = Graph()
    constant = REPEATS[name](g)
    assert stored_bytes(g, g.Mul(g.input(np.broadcast_to(np.float32(1), constant.shape)), constant)) <= 1 << 17


def test_quantised_weights_stay_bytes():
    g = Graph()
    x = g.DequantizeLinear(g.input(np.ones((1, 4096), np.int8)), 0.5)
    weights = g.DequantizeLinear(g.random.integers(-9, 9, (4096, 100), np.int8), 0.5)
    assert stored_bytes(g, g.MatMul(x, weights)) == 4096 * 100


def test_repeated_weights_are_stored_for_packing():
    g = Graph()
    assert [op.name for op in canonical_ops(g.model(g.MatMul(g.input(g.normal(1, 4096)), tiled(g))))] == ["nn.matmul"]


def test_a_back_end_gets_a_repeat_as_a_constant():
    g = Graph()
    module = import_model(g.model(g.Mul(g.input(g.normal(4096, 100)), tiled(g))))
    text = str(ir.run_passes(module, "builtin.module(canonicalize,partition{target=c})"))
    assert "dev.call" in text
    assert "nn.broadcast" not in text


def test_a_loop_that_never_ends_stays():
    module = ir.parse("""
        func.func @main() -> tensor<i32> {
          %true = arith.constant true
          %one = nn.constant {value = dense<1> : tensor<i32>} : () -> tensor<i32>
          %0 = scf.while (%a = %one) : (tensor<i32>) -> tensor<i32> {
            scf.condition(%true) %a : tensor<i32>
          } do { ^bb0(%b: tensor<i32>):
            scf.yield %b : tensor<i32>
          }
          return %0 : tensor<i32>
        }""")
    assert "scf.while" in str(ir.run_passes(module, "builtin.module(canonicalize)"))
