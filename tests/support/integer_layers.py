"""Modules of random integer layers, each kind made to reach one method of the kernels."""

import numpy as np

import ir
from ir.core.builder import Builder
from ir.core.dtypes import from_dtype, to_dtype
from ir.core.module import ModuleOp
from ir.core.types import I8, I16, UI8, FunctionType, TensorType
from ir.dialects import func, nn
from ir.rewrite import manager
from ir.target.parsing import parse_target
from ir.target.target import set_target

DENSE = {"strides": (1, 1), "dilations": (1, 1)}


class Layers:
    """A function with an input and an output for each of `count` random layers."""

    def __init__(self, seed, count, largest=40):
        self.random, self.largest = np.random.default_rng(seed), largest
        self.function = func.Func.create("main", [])
        self.build = Builder(self.function.block)
        results = [self.epilogue(*self.pick(self.conv, self.conv, self.conv, self.matmul)()) for _ in range(count)]
        self.build.op(func.Return, results)
        arguments = self.function.block.arguments
        self.function.function_type = FunctionType(*(tuple(v.type for v in side) for side in (arguments, results)))
        self.module = ModuleOp.empty()
        self.module.block.append(self.function)
        self.inputs = {f"arg{x.index}": self.integers(x.shape, to_dtype(x.element)) for x in arguments}
        self.wanted = list(ir.interpret(self.module, self.inputs).values())

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def size(self, most):
        return int(self.random.integers(1, most + 1))

    def integers(self, shape, dtype):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def operands(self, shape, weight_shape):
        """Channels first or last, and weights that may be too wide for a byte instruction."""
        element, order = self.pick(I8, UI8), self.pick(range(len(shape)), (0, *range(2, len(shape)), 1))
        x = self.function.block.add_argument(TensorType(tuple(shape[axis] for axis in order), element))
        x = self.build(nn.Transpose, x, permutation=np.argsort(order).tolist())
        weights = self.integers(weight_shape, self.pick(np.int8, np.int8, np.int8, np.uint8))
        weights = weights.astype(np.int16) - 77 if self.size(6) == 1 else weights
        return x, nn.constant(self.build, weights), int(self.integers((), to_dtype(element)))

    def conv(self):
        rank, groups = self.pick(1, 2, 2, 2), self.pick(1, 1, 3, self.size(self.largest))
        depth, columns = (1, self.pick(1, 1, 2)) if groups > 3 else (self.size(self.largest), self.size(self.largest))
        window, strides, dilations = ([self.pick(1, self.size(most)) for _ in range(rank)] for most in (5, 3, 2))
        pads = [self.pick(0, self.size(3)) for _ in range(2 * rank)] if self.size(3) > 1 else [0] * 2 * rank
        least = [max(0, (window[at] - 1) * dilations[at] - pads[at] - pads[rank + at]) for at in range(rank)]
        shape = (self.pick(1, 1, 2), groups * depth, *(low + self.size(self.largest // 2) for low in least))
        x, weights, zero_point = self.operands(shape, (groups * columns, depth, *window))
        bias = self.pick(None, nn.constant(self.build, self.integers(groups * columns, np.int16).astype(np.int32)))
        options = {"strides": strides, "dilations": dilations, "pads": pads, "groups": groups}
        return self.build(nn.Conv, x, weights, bias, zero_point=zero_point, **options), (-1,) + (1,) * rank

    def matmul(self):
        depth, columns = self.size(4 * self.largest), self.size(4 * self.largest)
        rows = self.pick((1,), (self.size(self.largest // 2),), (2, self.size(5)))
        x, weights, zero_point = self.operands((*rows, depth), (depth, columns))
        y = self.build(nn.MatMul, x, weights, zero_point=zero_point)
        bias = nn.constant(self.build, self.integers(columns, np.int16).astype(np.int32))
        return (self.build(nn.Add, y, bias) if self.size(2) == 1 else y), (-1,)

    def epilogue(self, sums, along):
        channels, to = self.pick(1, sums.shape[-len(along)]), self.pick(np.int8, np.uint8)
        zero_point = int(self.integers((), to))
        ends = {"to": from_dtype(np.dtype(to)), "zero_point": zero_point, "low": self.pick(None, zero_point)}

        def factor(low, high, dtype):
            return nn.constant(self.build, self.random.uniform(low, high, channels).astype(dtype).reshape(along))

        match self.size(5):
            case 1:
                return sums
            case 2:
                y = self.build(nn.Requantize, sums, factor(1e-4, 4e-3, np.float32), **ends)
                return self.table(y) if zero_point % 2 else y
        shifts = factor(-13, self.pick(-7, -7, 2), np.int32)
        return self.build(nn.Requantize, sums, factor(1 << 29, 1 << 31, np.int32), shifts, rounding="double", **ends)

    def table(self, x):
        return self.build(nn.Gather, nn.constant(self.build, self.integers(256, self.pick(np.int8, np.uint8))), x)

    def schedules(self, cpu, kernel):
        module = self.module.clone()
        lower(module, cpu, "canonicalize,fuse")
        return [group.schedule for group in module.find_all(nn.Fused) if group.kernel == kernel]

    def check(self, outputs):
        for got, wanted in zip(outputs, self.wanted, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


def target(cpu):
    return {"kind": "composite", "host": {"kind": "llvm", "cpu": cpu}, "devices": []}


def lower(module, cpu, passes):
    set_target(module, parse_target(target(cpu)))
    manager.run(module, f"builtin.module({passes})", strict=False)


class Deep(Layers):
    def matmul(self):
        x, weights, zero_point = self.operands((200, 8192), (8192, 70))
        return self.build(nn.MatMul, x, weights, zero_point=zero_point), (-1,)

    conv = matmul


class Squares(Layers):
    """Layers that Winograd's method suits. With `worst`, the weights and inputs make the sums as large as can be."""

    def __init__(self, seed, count, largest=40, worst=False):
        self.worst = worst
        super().__init__(seed, count, largest)

    def integers(self, shape, dtype):
        values, limits = super().integers(shape, dtype), np.iinfo(dtype)
        if not self.worst or np.ndim(values) < 4:
            return values
        is_low = self.random.random(shape) < self.pick(0, 0.02, 0.5, 1)
        return np.where(is_low, limits.min, limits.max).astype(dtype)

    def conv(self):
        depth, columns = self.largest // 2 + self.size(self.largest), 15 + self.size(20)
        shape = (self.pick(1, 1, 2), depth, 5 + self.size(14), 7 + self.size(12))
        x, weights, zero_point = self.operands(shape, (columns, depth, 3, 3))
        pads = [self.pick(0, 1, 1, 2) for _ in range(4)]
        window = DENSE | {"dilations": (self.pick(1, 1, 2), self.pick(1, 1, 3)), "pads": pads}
        return self.build(nn.Conv, x, weights, None, zero_point=zero_point, **window), (-1, 1, 1)

    matmul = conv


class Moderate(Layers):
    """A few of the weights could overflow 16 bits together, and the inputs are extreme enough that they do."""

    def operands(self, shape, weight_shape):
        x, _, zero_point = super().operands(shape, (1,))
        weights = self.random.normal(0, self.pick(6, 18, 22), weight_shape)
        outliers = self.random.random(weight_shape) < self.pick(0, 0.003)
        weights = np.where(outliers, self.pick(-128, 127), weights.clip(-128, 127))
        return x, nn.constant(self.build, weights.astype(np.int8)), zero_point

    def integers(self, shape, dtype):
        values, limits = super().integers(shape, dtype), np.iinfo(dtype)
        return np.where(values % 4 == 0, limits.min, limits.max).astype(dtype) if np.ndim(values) > 1 else values


class ModerateMatrices(Moderate):
    shapes = (4, 96), (96, 28)

    def matmul(self):
        x, weights, zero_point = self.operands(*self.shapes)
        return self.build(nn.MatMul, x, weights, zero_point=zero_point), (-1,)

    conv = matmul


class DeepAndModerate(ModerateMatrices):
    shapes = (64, 8192), (8192, 40)


class Saturating(Layers):
    """Inputs and weights lie at the ends of their types, in long runs or at random."""

    def integers(self, shape, dtype):
        values, limits = super().integers(shape, dtype), np.iinfo(dtype)
        is_low = self.random.random(np.shape(values)) < self.pick(0, 0, 0.5, 1)
        return np.where(is_low, limits.min, limits.max).astype(dtype) if np.ndim(values) > 1 else values

    def operands(self, shape, weight_shape):
        x, _, zero_point = super().operands(shape, (1,))
        weights = self.integers(weight_shape, np.int8)
        weights.flat[0] = 1  # Equal weights would not be packed.
        return x, nn.constant(self.build, weights), zero_point

    def epilogue(self, sums, along):
        return sums


class Rectified(Layers):
    """Half of each layer's input is its zero point."""

    def size(self, most):
        return 2 * super().size(most // 2) if most >= self.largest else super().size(most)

    def operands(self, shape, weight_shape):
        x, weights, middle = super().operands(shape, weight_shape)
        to, middle = self.pick(I8, UI8), 128 * (x.element == UI8)
        zero_point = to.bounds[0] + self.pick(0, 0, 37)
        ends = {"to": to, "input_zero_point": middle, "zero_point": zero_point, "low": zero_point}
        return self.build(nn.Requantize, x, nn.constant(self.build, np.float32(2.5)), **ends), weights, zero_point


class Bottlenecks(Moderate):
    """A depthwise convolution between two dense ones, with all of them rounding as one framework does."""

    def conv(self):
        channels, expanded = self.pick(5, 16, 24), self.pick(20, 43, 96)
        shape, window = (self.pick(1, 2), channels, 9 + self.size(20), 9 + self.size(20)), self.pick(3, 3, 5)
        x, _, zero_point = self.operands(shape, (1,))
        self.is_fixed_point = self.pick(False, False, True)
        x, zero_point = self.layer(x, zero_point, (expanded, channels, *[self.pick(1, 1, 3)] * 2))
        x, zero_point = self.layer(x, zero_point, (expanded, 1, window, window), self.pick(1, 2))
        return self.layer(x, zero_point, (self.pick(7, 24), expanded, 1, 1))[0], None

    matmul = conv

    def layer(self, x, zero_point, shape, stride=1):
        weights = nn.constant(self.build, self.random.normal(0, 18, shape).astype(np.int8))
        bias = self.random.integers(-3000, 3000, shape[0], np.int32)
        bias[0] = self.pick(0, 2**30 + 1)
        options = {"strides": (stride, stride), "pads": [shape[2] // 2] * 4, "groups": x.shape[1] // shape[1]}
        sums = self.build(nn.Conv, x, weights, nn.constant(self.build, bias), zero_point=zero_point, **DENSE | options)
        to = self.pick(np.int8, np.uint8)
        ends = {"to": from_dtype(np.dtype(to)), "zero_point": int(self.integers((), to))}
        ends["high"] = self.pick(None, int(np.iinfo(to).max) - 9)
        scales = self.random.uniform(0.5, 1, (shape[0], 1, 1))
        if self.is_fixed_point:
            factors = (nn.constant(self.build, np.int32(each)) for each in (scales * (2**31 - 1), -7))
            y = self.build(nn.Requantize, sums, *factors, rounding="double", **ends)
        else:
            y = self.build(nn.Requantize, sums, nn.constant(self.build, np.float32(scales / 128)), **ends)
        return y, ends["zero_point"]

    def epilogue(self, y, along):
        return y


class Tables(Layers):
    def matmul(self):
        x, _, _ = self.operands((self.size(5), self.pick(3, 8, 16, 21, 32, 300)), (1,))
        return x, None

    conv = matmul

    def epilogue(self, x, along):
        return self.table(x)


class ProductsWithTables(ModerateMatrices):
    def epilogue(self, sums, along):
        y = self.build(nn.Requantize, sums, nn.constant(self.build, np.float32(2e-3)), to=I8)
        return self.table(y) if len(self.function.block.arguments) > 1 else self.build(nn.Gather, self.ones(), y)

    def ones(self):
        return nn.constant(self.build, np.ones(256, np.int8))


class Matrices(Layers):
    """Products whose operands are both inputs, with axes that broadcast."""

    def matmul(self):
        rows, depth, columns = 3 + self.size(self.largest), self.size(self.largest**2 // 4), 3 + self.size(self.largest)
        left, right = self.pick(((), ()), ((3,), (3,)), ((2, 1), (1, 3)), ((2,), ()))
        a, _, zero_point = self.operands((*left, rows, depth), (1,))
        b, _, offset = self.operands((*right, depth, columns), (1,))
        if self.size(2) == 1:
            b = self.build(nn.Sub, self.build(nn.Cast, b, to=I16), nn.constant(self.build, np.int16(offset)))
        return self.build(nn.MatMul, a, b, zero_point=zero_point), (-1,)

    conv = matmul
