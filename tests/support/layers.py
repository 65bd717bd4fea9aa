"""Small networks of `nn` ops with seeded weights, for testing kernels against the interpreter."""

import numpy as np

import ir
from ir.core.builder import Builder
from ir.core.dtypes import from_dtype
from ir.core.module import ModuleOp
from ir.core.types import FunctionType, TensorType
from ir.dialects import func, nn
from ir.rewrite import manager
from ir.target.parsing import parse_target
from ir.target.target import set_target


class Network:
    def __init__(self, dtype=np.float32):
        self.dtype = np.dtype(dtype)
        self.random = np.random.default_rng(0)
        self.module = ModuleOp.empty()
        self.function = self.module.block.append(func.Func.create("main", [], []))
        self.build = Builder(self.function.block)
        self.inputs = {}

    def input(self, *shape, values=None):
        values = self.random.standard_normal(shape).astype(self.dtype) if values is None else values
        self.inputs[f"arg{len(self.inputs)}"] = values
        return self.function.block.add_argument(TensorType(values.shape, from_dtype(values.dtype)))

    def weights(self, *shape, scale=1.0):
        return nn.constant(self.build, (self.random.standard_normal(shape) * scale).astype(self.dtype))

    def _window(self, x, size, stride, pad, dilation):
        rank = len(x.shape) - 2
        size, stride, dilation = (
            (value,) * rank if isinstance(value, int) else value for value in (size, stride, dilation)
        )
        return size, {
            "strides": stride,
            "dilations": dilation,
            "pads": (pad,) * 2 * rank if isinstance(pad, int) else pad,
        }

    def conv(self, x, outputs, size=1, stride=1, pad=0, dilation=1, groups=1, bias=True):
        size, window = self._window(x, size, stride, pad, dilation)
        depth = x.shape[1] // groups
        weights = self.weights(outputs, depth, *size, scale=(depth * np.prod(size)) ** -0.5)
        return self.build(nn.Conv, x, weights, self.weights(outputs) if bias else None, groups=groups, **window)

    def pool(self, kind, x, size, stride=1, pad=0, dilation=1, **options):
        size, window = self._window(x, size, stride, pad, dilation)
        return self.build(kind, x, kernel_shape=size, **window, **options)

    def linear(self, x, outputs):
        product = self.build(nn.MatMul, x, self.weights(x.shape[-1], outputs, scale=x.shape[-1] ** -0.5))
        return self.build(nn.Add, product, self.weights(outputs))

    def relu(self, x):
        return self.build(nn.Relu, x)

    def reshape(self, x, *shape):
        return self.build(nn.Reshape, x, shape=shape)

    def transpose(self, x, *permutation):
        return self.build(nn.Transpose, x, permutation=permutation)

    def returning(self, *values):
        self.build.op(func.Return, values)
        arguments = tuple(argument.type for argument in self.function.block.arguments)
        self.function.function_type = FunctionType(arguments, tuple(value.type for value in values))
        return self

    def fused(self, target="llvm"):
        module = self.module.clone()
        set_target(module, parse_target(target))
        manager.run(module, "builtin.module(fuse)")
        return module

    def kernels(self, target="llvm"):
        """The generator of each group that `fuse` makes."""
        return [group.kernel for group in self.fused(target).find_all(nn.Fused)]

    def check(self, target="llvm", threads=1, tolerance=2e-5):
        expected = ir.interpret(self.module, self.inputs)
        actual = ir.compile(self.module, target=target, threads=threads).run(self.inputs)
        assert_close(actual, expected, tolerance)


def assert_close(actual, expected, tolerance=2e-5):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        wanted, found = values.astype(np.float64), actual[name].astype(np.float64)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        assert actual[name].dtype == values.dtype
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * largest, strict=True)
