// Dialects that Graft doesn't model, and rare attributes. Only mlir-opt reads this file; Graft gets its generic form.

#sp = #sparse_tensor.encoding<{map = (d0, d1) -> (d0 : dense, d1 : compressed), posWidth = 32}>
!q = !quant.uniform<i8<-127:127>:f32:1, {2.0e2:0, 0.99872:0}>
func.func @a(%t: tensor<?x8xf32, #sp>, %q: tensor<2x2x!q>, %x: tensor<4x8xf32> {bufferization.writable = true}, %i: index) -> tensor<4x8xf32> {
  %e = tensor.empty() : tensor<4x8xf32>
  %g = linalg.generic {indexing_maps = [affine_map<(i,j)->(i,j)>, affine_map<(i,j)->(i,j)>], iterator_types = ["parallel","parallel"]} ins(%x : tensor<4x8xf32>) outs(%e : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %k = linalg.index 0 : index
    linalg.yield %a : f32
  } -> tensor<4x8xf32>
  %r = scf.forall (%k) in (4) shared_outs(%o = %g) -> tensor<4x8xf32> {
    %s = tensor.extract_slice %x[%k, 0] [1, 8] [1, 1] : tensor<4x8xf32> to tensor<1x8xf32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %s into %o[%k, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<4x8xf32> }
  } {mapping = [#gpu.thread<x>]}
  %tt = tosa.add %r, %r : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %c = arith.constant sparse<[[0, 0], [1, 2]], [1.0, 5.0]> : tensor<3x4xf32>
  %d = arith.constant dense<(1.0, 2.0)> : tensor<3xcomplex<f32>>
  %z = complex.constant [1.0 : f32, 0.0 : f32] : complex<f32>
  %st = arith.constant dense<["a", "b\n"]> : tensor<2x!llvm.ptr>
  return %tt : tensor<4x8xf32>
}
// -----
spirv.module Logical GLSL450 requires #spirv.vce<v1.0, [Shader], [SPV_KHR_storage_buffer_storage_class]> {
  spirv.GlobalVariable @v bind(0, 1) : !spirv.ptr<!spirv.struct<(!spirv.array<4 x f32, stride=4> [0])>, StorageBuffer>
  spirv.func @f(%a: f32) -> f32 "None" { %0 = spirv.FAdd %a, %a : f32
   spirv.ReturnValue %0 : f32 }
}
// -----
module attributes {transform.with_named_sequence, dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<index, 32 : i32>, "dlti.endianness" = "little", !llvm.ptr = dense<64> : vector<4xi64>>} {
  transform.named_sequence @__transform_main(%r: !transform.any_op {transform.readonly}) {
    %m = transform.structured.match ops{["linalg.matmul"]} in %r : (!transform.any_op) -> !transform.op<"linalg.matmul">
    transform.yield
  }
}
// -----
pdl.pattern @p : benefit(1) { %t = pdl.type
 %o = pdl.operand
 %r = pdl.operation "foo.bar"(%o : !pdl.value) -> (%t : !pdl.type)
 pdl.rewrite %r { pdl.replace %r with (%o : !pdl.value) } }
// -----
emitc.include <"stdio.h">
emitc.func @f(%a: !emitc.ptr<!emitc.opaque<"std::vector<int>">>, %b: !emitc.array<2x3xf32>) { emitc.verbatim "#pragma a > b"
 %0 = "emitc.constant"() {value = #emitc.opaque<"a<b">} : () -> i32
 emitc.return }
// -----
llvm.mlir.global internal constant @s("hi\00\FF") {addr_space = 0 : i32}
llvm.func @p(!llvm.ptr, ...) -> i32
llvm.func @g(%a: !llvm.struct<"n", (i32, struct<"n2", (ptr, array<2 x f32>)>)>, %i: i32) { llvm.switch %i : i32, ^a [1: ^b(%i : i32), 2: ^a]
^a: llvm.unreachable
^b(%k: i32): llvm.br ^a {loop_annotation = #llvm.loop_annotation<unroll = <count = 4 : i32>>} }
// -----
func.func @x(%m: memref<?xf32, #gpu.address_space<workgroup>>, %i: index, %c: i1, %v: vector<[4]xf32>, %f: f32, %k: vector<8xi1>, %w: vector<8xf32>) {
  %t, %r = async.execute -> !async.value<f32> { async.yield %f : f32 }
  omp.parallel { omp.terminator }
  %fn = func.constant @x : (memref<?xf32, #gpu.address_space<workgroup>>, index, i1, vector<[4]xf32>, f32, vector<8xi1>, vector<8xf32>) -> ()
  %s = vector.mask %k { vector.reduction <add>, %w : vector<8xf32> into f32 } : vector<8xi1> -> f32
  %a = memref.alloca_scope -> f32 { memref.alloca_scope.return %f : f32 }
  %b = memref.generic_atomic_rmw %m[%i] : memref<?xf32, #gpu.address_space<workgroup>> { ^bb0(%o: f32): memref.atomic_yield %o : f32 }
  %e = scf.execute_region -> f32 { cf.cond_br %c, ^a, ^b
   ^a: scf.yield %f : f32
   ^b: scf.yield %s : f32 }
  %u = builtin.unrealized_conversion_cast %i : index to i64
  %p = ub.poison : f32
  %ix = index.constant 3
  %sh = shape.const_shape [1, 2] : !shape.shape
  cf.assert %c, "no"
  cf.switch %u : i64, [default: ^z, 3: ^z]
^z: return
}
// -----
gpu.module @k [#nvvm.target<chip = "sm_80">] { gpu.func @f(%a: memref<4xf32>) workgroup(%w: memref<4xf32, 3>) kernel { %t = gpu.thread_id x
 %q = arith.constant 1.0 : f32
 %z = func.call @h(%q) : (f32) -> f32
 gpu.return }
 func.func @h(%a: f32) -> f32 { return %a : f32 }
 memref.global "private" @g : memref<4xf32, 3>
 func.func @u() { %0 = memref.get_global @g : memref<4xf32, 3>
 return } }
// -----
irdl.dialect @d { irdl.type @t { %0 = irdl.any
 irdl.parameters(a: %0) } }
ml_program.global private mutable @g(dense<4> : tensor<4xi32>) : tensor<?xi32>
// -----
"x.a"() {a = dense<[true,false,true,true,false,false,true,false,true]> : vector<9xi1>,
  b = dense<[1,2,3]> : tensor<3xi4>,
  c = dense<1.5> : tensor<2xf8E4M3FN>,
  d = 1.0e4000 : f80,
  e = 0.1 : f128,
  f = dense<[1.0,0.1]> : tensor<2xtf32>,
  g = 170141183460469231731687303715884105727 : i128,
  h = dense<> : tensor<0x3xf32>,
  i = dense<[(1,2),(3,4)]> : tensor<2xcomplex<i8>>,
  j = 6.0 : f4E2M1FN,
  k = array<f64: 1.0, -0.0>,
  l = array<i1: true>,
  m = "a" : i32,
  n = affine_map<(d0)[s0] -> (-d0 * 3 + s0 ceildiv 2 - 1, (d0 - 2) mod 4)>,
  o = affine_set<() : ()>,
  p = loc(callsite("a"("f":1:2 to 3:4) at fused<"m">["x", unknown])),
  q = distinct[3]<[distinct[4]<1>]>,
  r = @a::@"b c",
  s = none,
  t = tuple<>,
  u = (() -> ()) -> (() -> ()),
  v = memref<*xf32, 2>,
  w = 0 : i0,
  x = dense<[0.5, 2.0]> : tensor<2xf80>,
  y = -1 : si7,
  z = dense<[1,2]> : vector<2xindex>,
  aa = #x<"body">,
  ab = !x<y<"z">>,
  ac = strided<[]>,
  ad = dense<0> : tensor<2xi0>,
  ae = memref<2xmemref<?xf32>>,
  af = tensor<2xvector<2xf32>>,
  ag= dense<1.0> : vector<[4]xf32>,
  ah = 2.0 : f8E8M0FNU,
  ai = dense<[1,2]> : memref<2xi32>,
  aj = vector<2x!llvm.ptr>,
  ak = memref<2x!ptr.ptr<#ptr.generic_space>, {a = 1}>,
  al = dense_resource<blob> : tensor<2xi8>,
  am = dense<[-1, 1]> : tensor<2xi65>,
  an = i16777215} : () -> ()
{-# dialect_resources: { builtin: { blob: "0x040000000102" } }, external_resources: { foo: { bar: true, baz: "s" } } #-}
