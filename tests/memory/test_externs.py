"""What the planner makes of a function that it cannot see into."""

import ctypes
import os
import shutil
import subprocess

import numpy as np
import pytest
from support.plans import assert_gives, ops_named, planned, pools

import ir

X = np.arange(4, dtype=np.float32)
SOURCE = """
static float *kept;
float *graft_test_same(float *x) { return x; }
void graft_test_keep(float *x) { kept = x; }
float graft_test_recall(void) { return kept[3]; }
float graft_test_spoil(float *x) { return x[0] = 100; }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    compiler = shutil.which(os.environ.get("CC", "cc")) or pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("externs") / "externs.so"
    subprocess.run([compiler, "-shared", "-fPIC", "-xc", "-", "-o", path], input=SOURCE.encode(), check=True)
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


@pytest.mark.parametrize("declaration", ["", "attributes {mem.returns = [0]}"], ids=["undeclared", "declared"])
def test_a_function_that_returns_its_argument(library, declaration):
    text = f"""func.func private @graft_test_same(tensor<4xf32>) -> tensor<4xf32> {declaration}
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %a = nn.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      %same = func.call @graft_test_same(%a) : (tensor<4xf32>) -> tensor<4xf32>
      %square = nn.mul %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      %b = mem.view %square : (tensor<4xf32>) -> tensor<4xf32>
      %y = nn.add %same, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }}"""
    module = planned(text)
    assert len(ops_named(module, "memref.copy")) == (0 if declaration else 2)
    assert_gives(module, [X], [[0, 3, 8, 15]], interpret=False)


def keeping(declaration):
    return f"""func.func private @graft_test_keep(memref<4xf32>) {declaration}
    func.func private @graft_test_recall() -> f32
    func.func @main(%x: memref<4xf32>, %other: memref<4xf32>) -> f32 {{
      %first = memref.alloc() : memref<4xf32>
      memref.copy %x, %first : memref<4xf32> to memref<4xf32>
      func.call @graft_test_keep(%first) : (memref<4xf32>) -> ()
      %second = memref.alloc() : memref<4xf32>
      memref.copy %other, %second : memref<4xf32> to memref<4xf32>
      %y = func.call @graft_test_recall() : () -> f32
      return %y : f32
    }}"""


@pytest.mark.parametrize("declaration", ["", "attributes {mem.keeps = [0]}"], ids=["undeclared", "declared"])
def test_a_kept_buffer_is_never_reused(library, declaration):
    assert_gives(planned(keeping(declaration)), [X, -X], [3], interpret=False)


def test_a_declaration_lets_a_buffer_die():
    sizes = [pools(planned(keeping(each)))["workspace"]["bytes"] for each in ("", "attributes {mem.reads = [0]}")]
    assert sizes == [32, 16]


@pytest.mark.parametrize("declaration", ["", "attributes {mem.writes = [0]}"], ids=["undeclared", "declared"])
def test_a_tensor_survives_a_function_that_writes(library, declaration):
    text = f"""func.func private @graft_test_spoil(tensor<4xf32>) -> f32 {declaration}
    func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, f32) {{
      %y = func.call @graft_test_spoil(%x) : (tensor<4xf32>) -> f32
      return %x, %y : tensor<4xf32>, f32
    }}"""
    x = X.copy()
    assert_gives(planned(text), [x], [X, 100], interpret=False)
    assert x[0] == 0


@pytest.mark.parametrize(
    ("declaration", "message"),
    [("mem.read = [0]", "unknown attribute 'mem.read'.*mem.reads"), ("mem.keeps = [1]", "positions among its 1")],
)
def test_a_bad_declaration_is_an_error(declaration, message):
    with pytest.raises(ir.Error, match=message):
        planned(keeping(f"attributes {{{declaration}}}"))
