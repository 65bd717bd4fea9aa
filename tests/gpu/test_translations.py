"""What the translations of a `gpu.module` promise a driver, and what they refuse."""

import pytest

import ir
from ir.codegen.c.opencl import to_opencl
from ir.codegen.llvm.ptx import to_ptx
from ir.driver.module import op_of

SHARED = "memref<{}xf32, #gpu.address_space<workgroup>>"
SUM_OF_FOUR = """
    %t = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %own = memref.load %x[%t] : memref<64xf32>
    memref.store %own, %s[%t] : SHARED
    "gpu.barrier"() : () -> ()
    %quarter = arith.divui %t, %c4 : index
    %at0 = arith.muli %quarter, %c4 : index
    %at1 = arith.addi %at0, %c1 : index
    %at2 = arith.addi %at0, %c2 : index
    %at3 = arith.addi %at0, %c3 : index
    %a = memref.load %s[%at0] {alignment = 16} : SHARED
    %b = memref.load %s[%at1] : SHARED
    %c = memref.load %s[%at2] : SHARED
    %d = memref.load %s[%at3] : SHARED
    %ab = arith.addf %a, %b : f32
    %cd = arith.addf %c, %d : f32
    %sum = arith.addf %ab, %cd : f32
    memref.store %sum, %y[%t] : memref<64xf32>
"""


def kernels(body="", name="sums", buffer="memref<64xf32>", shared=64, threads=64):
    array = SHARED.format(shared)
    text = f"""
    "gpu.module"() <{{sym_name = "kernels"}}> ({{
      "gpu.func"() <{{function_type = ({buffer}, {buffer}) -> (), known_block_size = array<i32: {threads}, 1, 1>}}> ({{
      ^entry(%x: {buffer}, %y: {buffer}, %s: {array}):
        {body.replace("SHARED", array)}
        "gpu.return"() : () -> ()
      }}) {{gpu.kernel, sym_name = "{name}", workgroup_attributions = 1 : i64}} : () -> ()
    }}) : () -> ()"""
    return op_of(ir.parse(text)).block.first


def test_ptx_reads_inputs_through_the_cache_and_shared_memory_four_at_once():
    ptx = to_ptx(kernels(SUM_OF_FOUR), "sm_75")
    for expected in (".maxntid 64", ".minnctapersm 1", ".shared .align 16", "ld.global.nc.", "ld.shared.v4."):
        assert expected in ptx


def test_opencl_declares_what_is_only_read():
    source = to_opencl(kernels(SUM_OF_FOUR))
    assert "__attribute__((reqd_work_group_size(64, 1, 1)))" in source
    assert "__global const float *restrict buffer0" in source
    assert "__global float *restrict buffer1" in source


def test_opencl_adds_a_constant_offset_to_the_pointer():
    assert "(shared0 + 3)[" in to_opencl(kernels(SUM_OF_FOUR))


@pytest.mark.parametrize("translate", [to_opencl, lambda module: to_ptx(module, "sm_75")])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "a.b"}, "under the name 'a.b'"),
        ({"buffer": "memref<8x8xf32>"}, "not a flat buffer"),
        ({"buffer": "memref<8xf64>"}, "not a flat buffer of a type that GPUs have"),
        ({"buffer": "memref<2147483648xi8>"}, "too long for an index of 32 bits"),
        ({"body": "%heap = memref.alloc() : memref<4xf32>"}, "'memref.alloc' op cannot be compiled"),
    ],
)
def test_what_no_gpu_takes(translate, changes, message):
    with pytest.raises(ir.Error, match=message):
        translate(kernels(**changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shared": 12289}, "needs 49168 bytes of shared memory, and CUDA allows 49152"),
        ({"threads": 2048}, "needs 2048 threads in a work-group, and CUDA allows 1024"),
        ({"body": "%a = arith.constant 1.0 : f32\n%b = math.exp %a : f32"}, "'math.exp' op cannot be compiled"),
    ],
)
def test_what_cuda_does_not_take(changes, message):
    with pytest.raises(ir.Error, match=message):
        to_ptx(kernels(**changes), "sm_75")
