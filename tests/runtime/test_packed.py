"""The entry that `packed-api` adds, called as C would call it."""

import ctypes

import numpy as np
import pytest

import ir
from ir.codegen.llvm.objects import object_code
from ir.codegen.llvm.translate import translate
from ir.dialects import rt
from ir.driver.lowering import lower, module_of
from ir.driver.options import Options
from ir.runtime.dlpack import DLTensor
from ir.runtime.jit import Linked
from ir.target.host import native_machine

NEGATE = """
func.func @main(%x: tensor<2x1x3xf32>) -> tensor<2x1x3xf32> {
  %y = nn.neg %x : (tensor<2x1x3xf32>) -> tensor<2x1x3xf32>
  return %y : tensor<2x1x3xf32>
}"""
LAST = """
func.func @main(%x: memref<?x1x?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = memref.load %x[%c1, %c0, %c1] : memref<?x1x?xf32>
  return %v : f32
}"""
X = np.arange(8, dtype=np.float32)


def integers(*values):
    return (ctypes.c_int64 * len(values))(*values)


def tensor(array, sizes=(2, 1, 3), **changes):
    fields = {"data": array.ctypes.data, "device_type": 1, "rank": len(sizes), "code": 2, "bits": 32, "lanes": 1}
    return ctypes.pointer(DLTensor(**fields | {"shape": integers(*sizes)} | changes))


def entry(text):
    """Gives None for success, and else the failure site's text."""
    module = lower(module_of(ir.parse(text)), Options())
    interface = rt.interface_of(module)
    linked = Linked([object_code(translate(module).text, native_machine())], {}, (), [interface.packed])

    def call(*tensors):
        array = (ctypes.POINTER(DLTensor) * len(tensors))(*tensors)
        status = ctypes.CFUNCTYPE(ctypes.c_int32)(linked.addresses[interface.packed])(array, len(tensors), None, None)
        return str(interface.site_of(status)) if status else None

    return call


@pytest.fixture(scope="module")
def negate():
    return entry(NEGATE)


@pytest.mark.parametrize(("changes", "first"), [({}, 0), ({"strides": integers(3, 99, 1)}, 0), ({"byte_offset": 8}, 2)])
def test_accepted(negate, changes, first):
    y = np.ones(6, np.float32)
    assert negate(tensor(X, **changes), tensor(y)) is None
    np.testing.assert_array_equal(y, -X[first:][:6])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"code": 0}, "must have dtype float32"),
        ({"bits": 64}, "must have dtype float32"),
        ({"lanes": 4}, "must have dtype float32"),
        ({"rank": 2}, "must have shape (2, 1, 3)"),
        ({"shape": integers(2, 1, 4)}, "must have shape (2, 1, 3)"),
        ({"shape": None}, "must have shape (2, 1, 3)"),
        ({"strides": integers(1, 1, 2)}, "must be dense and row-major"),
        ({"device_type": 2}, "must be on cpu:0"),
        ({"device_index": 1}, "must be on cpu:0"),
        ({"byte_offset": 2}, "must be aligned to 4 bytes"),
        ({"data": None}, "has no data"),
    ],
)
def test_refused(negate, changes, message):
    y = np.ones(8, np.float32)
    assert negate(tensor(X, **changes), tensor(y)) == f"input 'arg0' {message}"
    assert negate(tensor(X), tensor(y, **changes)) == f"output 'out0' {message}"
    assert (y == 1).all()


def test_the_count_and_null_tensors(negate):
    assert negate(tensor(X)) == "expected 2 tensors: the inputs, and then the outputs"
    assert negate(tensor(X), None) == "output 'out0' is a null pointer"


def test_sizes_that_the_caller_chooses():
    last, y = entry(LAST), np.zeros((), np.float32)
    assert (last(tensor(X, (2, 1, 4)), tensor(y, ())), y) == (None, 5)
    assert last(tensor(X, (2, 2, 2)), tensor(y, ())) == "input 'arg0' must have shape (?, 1, ?)"
