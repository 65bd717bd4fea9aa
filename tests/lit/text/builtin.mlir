// RUN: ir-opt %s --allow-unregistered-dialect --verify-roundtrip | FileCheck %s

#swap = affine_map<(i, j)[n] -> (j + n, i floordiv 2, -i mod 3, (i - 1) * 4)>
!pair = tuple<i32, f32>

// CHECK: "toy.scalars"() : () -> (i1, i0, si8, ui64, i129, index, none, complex<f32>, complex<i16>)
"toy.scalars"() : () -> (i1, i0, si8, ui64, i129, index, none, complex<f32>, complex<i16>)
// CHECK: (f16, bf16, tf32, f32, f64, f80, f128, f4E2M1FN, f6E2M3FN, f6E3M2FN, f8E8M0FNU)
"toy.floats"() : () -> (f16, bf16, tf32, f32, f64, f80, f128, f4E2M1FN, f6E2M3FN, f6E3M2FN, f8E8M0FNU)
// CHECK: (f8E5M2, f8E4M3, f8E4M3FN, f8E5M2FNUZ, f8E4M3FNUZ, f8E4M3B11FNUZ, f8E3M4)
"toy.bytes"() : () -> (f8E5M2, f8E4M3, f8E4M3FN, f8E5M2FNUZ, f8E4M3FNUZ, f8E4M3B11FNUZ, f8E3M4)
// CHECK: (tensor<f32>, tensor<0x0xf32>, tensor<2x?xi8, "npu:0">, tensor<*xindex>, tensor<4xvector<2xf32>, {a = 1 : i64}>)
"toy.tensors"() : () -> (tensor<f32>, tensor<0x0xf32>, tensor<2 x ? x i8, "npu:0">, tensor<*xindex>, tensor<4xvector<2xf32>, {a = 1}>)
// CHECK: (vector<f32>, vector<2x[4]xi1>, tuple<>, tuple<tuple<i32, f32>>, () -> (), (i1) -> ((i8) -> i8))
"toy.others"() : () -> (vector<f32>, vector<2x[4]xi1>, tuple<>, tuple<!pair>, () -> (), (i1) -> ((i8) -> i8))
// CHECK: (memref<4xf32>, memref<4xf32, 3>, memref<*xf32, 1 : i32>, memref<?x4xf32, strided<[?, -1], offset: ?>, "npu:0">, memref<2xmemref<*xf32>>)
"toy.memrefs"() : () -> (memref<4xf32, affine_map<(d) -> (d)>, 0>, memref<4xf32, 3>, memref<*xf32, 1 : i32>, memref<?x4xf32, strided<[?, -1], offset: ?>, "npu:0">, memref<2xmemref<*xf32>>)
// CHECK: (!toy.plain, !toy.body<(a) -> [b], "x>y", {c}>, !toy<"quoted">, tensor<2x!toy.plain>)
"toy.foreign"() : () -> (!toy.plain, !toy.body<(a) -> [b], "x>y", {c}>, !toy<"quoted">, tensor<2x!toy.plain>)

// CHECK: {a = -1 : i8, b = 255 : ui8, c = true, d = -1 : si1, e = 31 : index, f = -170141183460469231731687303715884105728 : i128}
"toy.integers"() {a = 255 : i8, b = 0xff : ui8, c = 1 : i1, d = -1 : si1, e = 0x1F : index, f = -170141183460469231731687303715884105728 : i128} : () -> ()
// CHECK: {a = 1.00000012e+00 : f32, b = 0x7F800000 : f32, c = 0xFF800000 : f32, d = 0x7FC00001 : f32, e = -0.000000e+00 : f32, f = 1.000000e+00 : f32}
"toy.bits"() {a = 0x3F800001 : f32, b = 0x7F800000 : f32, c = 0xFF800000 : f32, d = 0x7FC00001 : f32, e = -0.0 : f32, f = 0x3F800000 : f32} : () -> ()
// CHECK: {a = 4.480000e+02 : f8E4M3FN, b = 0x80 : f8E5M2FNUZ, c = 1.500000e+00 : f80, d = 0x3FFF0000000000000000000000000001 : f128, e = 6.000000e+00 : f4E2M1FN, f = 2.500000e-01 : f8E8M0FNU}
"toy.formats"() {a = 448. : f8E4M3FN, b = 0x80 : f8E5M2FNUZ, c = 1.5 : f80, d = 0x3FFF0000000000000000000000000001 : f128, e = 5.9 : f4E2M1FN, f = 0.25 : f8E8M0FNU} : () -> ()
// CHECK: {"a b" = "say \22hi\22\09\\\0A", dense, f32 = "\C3\A9\FF", loc = "typed" : i32, true = [unit]}
"toy.keys"() {"a b" = "say \"hi\"\t\\\n", dense, f32 = "é\ff", loc = "typed" : i32, true = [unit]} : () -> ()
// CHECK: {a = @f, b = @"a b"::@c::@"0", c = [1, 2.000000e+00, 0x7FF0000000000000 : f64, [], {}], d = () -> i1}
"toy.nested"() {a = @"f", b = @"a b"::@c::@"0", c = [1, 2.0, 0x7FF0000000000000 : f64, [], {}], d = () -> i1} : () -> ()
// CHECK: {a = array<i32>, b = array<i1: true, false>, c = array<f32: 1.500000e+00, 0x7F800000>, d = array<i8: -1, 5>}
"toy.arrays"() {a = array<i32>, b = array<i1: true, false>, c = array<f32: 1.5, 0x7F800000>, d = array<i8: -1, 5>} : () -> ()
// CHECK: a = affine_map<(d0, d1)[s0] -> (d1 + s0, d0 floordiv 2, -d0 mod 3, (d0 - 1) * 4)>
// CHECK-SAME: b = affine_map<() -> ()>, c = affine_set<(d0)[s0] : (d0 - s0 >= 0, d0 == 0, d0 <= 9)>
"toy.affine"() {a = #swap, b = affine_map<() -> ()>, c = affine_set<(i)[n] : (i-n >= 0, i == 0, i <= 9)>} : () -> ()
// CHECK: {a = #toy.flag, b = #toy.body<[1, {2}]> : i32, c = distinct[0]<7 : i8>, d = distinct[1]<>, e = loc("file":1:2 to :5)}
"toy.foreign"() {a = #toy.flag, b = #toy.body<[1, {2}]> : i32, c = distinct[0]<7 : i8>, d = distinct[1]<>, e = loc("file":1:2 to :5)} : () -> ()

// CHECK{LITERAL}: {a = dense<[[1, 2], [3, -4]]> : tensor<2x2xi8>, b = dense<7> : vector<3xindex>, c = dense<> : tensor<2x0xf32>}
"toy.lists"() {a = dense<[[1, 2], [3, 252]]> : tensor<2x2xi8>, b = dense<[7, 7, 7]> : vector<3xindex>, c = dense<[[], []]> : tensor<2x0xf32>} : () -> ()
// CHECK: {a = dense<[1.000000e+00, 0xFF800000]> : tensor<2xf32>, b = dense<258> : tensor<9xi16>, c = dense<[-1, 2]> : tensor<2xi24>}
"toy.hex"() {a = dense<"0x0000803F000080FF"> : tensor<2xf32>, b = dense<"0x0201"> : tensor<9xi16>, c = dense<"0xFFFFFF020000"> : tensor<2xi24>} : () -> ()
// CHECK: {a = dense<[true, false, true]> : tensor<3xi1>, b = dense<[-8, 7]> : tensor<2xi4>, c = dense<[15, 0]> : tensor<2xui4>}
"toy.narrow"() {a = dense<"0x05"> : tensor<3xi1>, b = dense<[8, 7]> : tensor<2xi4>, c = dense<[15, 0]> : tensor<2xui4>} : () -> ()
// CHECK: {a = dense<[(1,2), (3,4)]> : tensor<2xcomplex<i8>>, b = dense<(1.000000e+00,-0.000000e+00)> : tensor<5xcomplex<f32>>}
"toy.complex"() {a = dense<[(1, 2), (3, 4)]> : tensor<2xcomplex<i8>>, b = dense<(1.0, -0.0)> : tensor<5xcomplex<f32>>} : () -> ()
// CHECK{LITERAL}: {a = dense<["x", "[>"]> : tensor<2x!toy.string>, b = sparse<[[0, 1]], [5]> : tensor<2x2xi32>}
"toy.kept"() {a = dense<["x", "[>"]> : tensor<2x!toy.string>, b = sparse<[[0, 1]], [5]> : tensor<2x2xi32>} : () -> ()
// CHECK: {a = dense_resource<blob> : tensor<2xi32>, b = dense_resource<__elided__> : tensor<9xf32>}
"toy.resources"() {a = dense_resource<blob> : tensor<2xi32>, b = dense_resource<__elided__> : tensor<9xf32>} : () -> ()

// CHECK:      dialect_resources: {
// CHECK-NEXT:   builtin: {
// CHECK-NEXT:     blob: "0x040000000100000002000000"
// CHECK:      external_resources: {
// CHECK-NEXT:   other_tool: {
// CHECK-NEXT:     flag: true,
// CHECK-NEXT:     note: "kept"
{-#
  dialect_resources: {builtin: {blob: "0x040000000100000002000000"}},
  external_resources: {other_tool: {flag: true, note: "kept"}}
#-}
