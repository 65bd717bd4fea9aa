// RUN: ir-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

// expected-error @+1 {{expected a type, but found 'f33'; did you mean 'f32'?}}
"toy.op"() : () -> tensor<4xf33>

// -----

// expected-error @+1 {{did you mean 'f32'?}}
"toy.op"() : () -> float

// -----

// expected-error @+1 {{expected ',' or '>', but found ')'}}
"toy.op"() : () -> (tensor<4xf32)

// -----

// expected-error @+1 {{an integer type may have at most 16777215 bits}}
"toy.op"() : () -> i16777216

// -----

// expected-error @+1 {{a complex number is made of integers or floats, not of 'index'}}
"toy.op"() : () -> complex<index>

// -----

// expected-error @+1 {{a tensor cannot hold elements of type 'tensor<2xf32>'}}
"toy.op"() : () -> tensor<2xtensor<2xf32>>

// -----

// expected-error @+1 {{a memref cannot hold elements of type 'none'}}
"toy.op"() : () -> memref<2xnone>

// -----

// expected-error @+1 {{a vector cannot hold elements of type 'complex<f32>'}}
"toy.op"() : () -> vector<2xcomplex<f32>>

// -----

// expected-error @+1 {{an unranked tensor cannot have an encoding}}
"toy.op"() : () -> tensor<*xf32, "npu:0">

// -----

// expected-error @+1 {{an unranked memref cannot have a layout}}
"toy.op"() : () -> memref<*xf32, strided<[1]>>

// -----

// expected-error @+1 {{a memref takes at most one layout, and then at most one memory space}}
"toy.op"() : () -> memref<2xf32, 1, strided<[1]>>

// -----

// expected-error @+1 {{the layout strided<[1]> does not fit a memref of rank 2}}
"toy.op"() : () -> memref<2x2xf32, strided<[1]>>

// -----

// expected-error @+1 {{a vector's sizes must be known and positive}}
"toy.op"() : () -> vector<?xf32>

// -----

// expected-error @+1 {{'*' stands for the whole shape}}
"toy.op"() : () -> tensor<2x*xf32>

// -----

// expected-error @+1 {{only a vector can have a scalable size}}
"toy.op"() : () -> tensor<[2]xf32>

// -----

// expected-error @+1 {{this type is too large: the limit is 1 TiB}}
"toy.op"() : () -> tensor<100000x100000x100000xf32>

// -----

// expected-error @+1 {{undefined alias '!missing'}}
"toy.op"() : () -> !missing

// -----

// expected-error @+1 {{'9' is not a valid name for a dialect}}
"toy.op"() : () -> !9<a>

// -----

// expected-error @+1 {{expected ']', but found '>'}}
"toy.op"() : () -> !toy.list<[1>

// -----

// expected-error @+1 {{this string has no closing quote}}
"toy.op"() : () -> !toy.name<"a>

// -----

// expected-error @+1 {{this '<' is never closed}}
"toy.op"() : () -> !toy.open<

// -----

!t = i32
// expected-error @+1 {{redefinition of alias '!t'}}
!t = i32

// -----

// expected-error @+1 {{an alias cannot have a '.' in its name}}
!a.b = i32

// -----

!t = i32
// expected-error @+1 {{expected a function type, but found 'i32'}}
"toy.op"() : !t
