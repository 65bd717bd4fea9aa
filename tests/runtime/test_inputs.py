"""What a model accepts as an input, and what it says of the rest. Compiled and interpreted models agree."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

import ir
from ir.runtime.dlpack import DeviceArray
from ir.support.interface import Tensor
from ir.support.pages import address_of

DOUBLE = """
func.func @main(%x: tensor<2x3xELEMENT>) -> tensor<2x3xELEMENT> {
  %y = nn.add %x, %x : (tensor<2x3xELEMENT>, tensor<2x3xELEMENT>) -> tensor<2x3xELEMENT>
  return %y : tensor<2x3xELEMENT>
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def doubling(element="f32"):
    return ir.parse(DOUBLE.replace("ELEMENT", element))


@pytest.fixture(scope="module", params=["jit", "interpreter"])
def run(request):
    module = doubling()
    return ir.compile(module).run if request.param == "jit" else lambda inputs: ir.interpret(module, inputs)


class Foreign:
    """Offers DLPack and nothing else."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class OldForeign(Foreign):
    def __dlpack__(self):
        return self.array.__dlpack__()


class Unwilling(Foreign):
    def __dlpack__(self, **options):
        raise BufferError("it requires a gradient")


class FromTheFuture(Foreign):
    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        ctypes.c_uint32.from_address(content(capsule, b"dltensor_versioned")).value = 2
        return capsule


def test_another_major_version_of_dlpack_is_refused(run):
    with pytest.raises(ir.Error, match=r"'arg0' cannot be read through DLPack: it has DLPack version 2"):
        run({"arg0": FromTheFuture(X)})


def misaligned():
    array = np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(X.shape)
    array[...] = X
    return array


def read_only():
    return np.frombuffer(X.tobytes(), np.float32).reshape(X.shape)


VARIANTS = {
    "fortran": np.asfortranarray(X),
    "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
    "sliced": np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": X.astype(">f4"),
    "misaligned": misaligned(),
    "read-only": read_only(),
    "subclass": np.ma.array(X),
    "list": X.tolist(),
    "dlpack": Foreign(X),
    "dlpack, strided": Foreign(np.asfortranarray(X)),
    "dlpack, read-only": Foreign(read_only()),
    "dlpack, unversioned": OldForeign(X),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_any_layout(run, variant):
    np.testing.assert_array_equal(run({"arg0": VARIANTS[variant]})["out0"], X + X)


def test_a_broadcast_input(run):
    assert run({"arg0": np.broadcast_to(np.float32(2), (2, 3))})["out0"].tolist() == [[4, 4, 4]] * 2


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"arg": X}, "no input 'arg'; its inputs are 'arg0'; did you mean 'arg0'"),
        ({"arg0": X, "extra": X}, "no input 'extra'"),
        ({}, "missing input 'arg0'"),
        ([X], "expected a dictionary of the inputs 'arg0', but got a list"),
        ({"arg0": X.T}, r"must have shape \(2, 3\), but has shape \(3, 2\)"),
        ({"arg0": X.ravel()}, r"must have shape \(2, 3\), but has shape \(6,\)"),
        ({"arg0": X.astype(float)}, r"dtype float32, but has dtype float64; convert it with \.astype\(np\.float32\)"),
        ({"arg0": Foreign(X.astype(np.int32))}, "dtype float32, but has dtype int32"),
        ({"arg0": Foreign(X, (2, 1))}, "must be on cpu:0, but is on cuda:1"),
        ({"arg0": Unwilling(X)}, "cannot be read through DLPack: it requires a gradient"),
        ({"arg0": None}, "must be a NumPy array or a DLPack tensor, but is a NoneType"),
        ({"arg0": [[1, 2], [3]]}, "is not an array"),
        ({"arg0": [["a"] * 3] * 2}, "must have dtype float32"),
    ],
)
def test_refusals(run, inputs, message):
    with pytest.raises(ir.Error, match=message):
        run(inputs)


def test_positional_refusals():
    model = ir.compile(doubling())
    with pytest.raises(ir.Error, match=r"takes 1 input \('arg0'\), but got 2"):
        model(X, X)
    with pytest.raises(ir.Error, match="both by position and by name"):
        model(X, arg0=X)


@pytest.mark.parametrize("values", [[[1, 2, 3], [4, 5, 300]], [[1, 2, 3], [4, 5, 0.5]]])
def test_python_numbers_must_fit(values):
    with pytest.raises(ir.Error, match="values that its dtype, int8, cannot hold"):
        ir.compile(doubling("i8"))(values)


def test_bfloat16_through_dlpack():
    x = X.astype(ml_dtypes.bfloat16)
    lent = DeviceArray(address_of(x), Tensor("x", (2, 3), "bfloat16"), (1, 0))
    np.testing.assert_array_equal(ir.compile(doubling("bf16"))(lent), x + x)


def test_numpy_reads_what_we_lend():
    np.testing.assert_array_equal(np.from_dlpack(DeviceArray(address_of(X), Tensor("x", (2, 3), "float32"), (1, 0))), X)
