// RUN: ir-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

// expected-error @+1 {{expected an attribute, but found '}'}}
"toy.op"() {a = } : () -> ()

// -----

// expected-error @+1 {{found a string with no closing quote}}
"toy.op"() {a = "open} : () -> ()

// -----

// expected-error @+1 {{found the character U+201C LEFT DOUBLE QUOTATION MARK}}
"toy.op"() {a = “a”} : () -> ()

// -----

// expected-error @+1 {{unknown escape in a string}}
"toy.op"() {a = "\q"} : () -> ()

// -----

// expected-error @+1 {{duplicate key 'a' in dictionary attribute}}
"toy.op"() {a = 1, a = 2} : () -> ()

// -----

// expected-error @+1 {{an attribute's name cannot be empty}}
"toy.op"() {a = {"" = 1}} : () -> ()

// -----

// expected-error @+1 {{integer 256 is out of range for type 'i8'}}
"toy.op"() {a = 256 : i8} : () -> ()

// -----

// expected-error @+1 {{integer -1 is out of range for type 'ui8'}}
"toy.op"() {a = -1 : ui8} : () -> ()

// -----

// expected-error @+1 {{integer 128 is out of range for type 'si8'}}
"toy.op"() {a = 128 : si8} : () -> ()

// -----

// expected-error @+1 {{'1.5' is a float, which is not valid for type 'i32'}}
"toy.op"() {a = 1.5 : i32} : () -> ()

// -----

// expected-error @+1 {{'1' is an integer, but the type is 'f32': write '1.0'}}
"toy.op"() {a = 1 : f32} : () -> ()

// -----

// expected-error @+1 {{'0x10000' is not a bit pattern of type 'f16'}}
"toy.op"() {a = 0x10000 : f16} : () -> ()

// -----

// expected-error @+1 {{a number cannot have type 'tensor<i32>'}}
"toy.op"() {a = 1 : tensor<i32>} : () -> ()

// -----

// expected-error @+1 {{'true' is a value of type 'i1', not of type 'i32'}}
"toy.op"() {a = array<i32: true>} : () -> ()

// -----

// expected-error @+1 {{an array holds i1, or integers or floats of whole bytes, not 'i4'}}
"toy.op"() {a = array<i4: 1>} : () -> ()

// -----

// expected-error @+1 {{integer -9223372036854775808 is out of range here}}
"toy.op"() {a = strided<[-9223372036854775808]>} : () -> ()

// -----

// expected-error @+1 {{type 'tensor<3xi8>' needs 3 elements, but the literal has 2}}
"toy.op"() {a = dense<[1, 2]> : tensor<3xi8>} : () -> ()

// -----

// expected-error @+1 {{the brackets and commas of this literal don't fit the shape of 'tensor<2x2xi8>'}}
"toy.op"() {a = dense<[[1], [2, 3, 4]]> : tensor<2x2xi8>} : () -> ()

// -----

// expected-error @+1 {{expected a number, but found 'nan'}}
"toy.op"() {a = dense<nan> : tensor<3xf32>} : () -> ()

// -----

// expected-error @+1 {{a dense literal needs a type with a static shape, not 'tensor<?xi8>'}}
"toy.op"() {a = dense<1> : tensor<?xi8>} : () -> ()

// -----

// expected-error @+1 {{expected a string of hex digits}}
"toy.op"() {a = dense<"0x123"> : tensor<3xi8>} : () -> ()

// -----

// expected-error @+1 {{type 'tensor<3xi8>' needs 3 bytes, but the literal has 2}}
"toy.op"() {a = dense<"0x0102"> : tensor<3xi8>} : () -> ()

// -----

// expected-error @+1 {{type 'tensor<3xi1>' needs 1 bytes, but the literal has 3}}
"toy.op"() {a = dense<"0x010001"> : tensor<3xi1>} : () -> ()

// -----

// expected-error @+1 {{is too large: the limit is 8 GiB}}
"toy.op"() {a = dense<0.0> : tensor<100000x100000xf32>} : () -> ()

// -----

// expected-error @+1 {{a constant's elements may have at most 4096 bits}}
"toy.op"() {a = dense<0> : tensor<2xi5000>} : () -> ()

// -----

// expected-error @+1 {{cannot find the weights 'graft_0123'}}
"toy.op"() {a = dense_resource<graft_0123> : tensor<2xf32>} : () -> ()

// -----

// expected-error @+1 {{redefinition of identifier 'i'}}
"toy.op"() {a = affine_map<(i)[i] -> (i)>} : () -> ()

// -----

// expected-error @+1 {{use of undeclared identifier 'j'}}
"toy.op"() {a = affine_map<(i) -> (j)>} : () -> ()

// -----

#width = 4
// expected-error @+1 {{undefined alias '#widht'; did you mean '#width'?}}
"toy.op"() {a = #widht} : () -> ()

// -----

#width = 4
// expected-error @+1 {{the alias '#width' cannot take a type}}
"toy.op"() {a = #width : i32} : () -> ()

// -----

// expected-error @+1 {{expected a location, but '#four' is 4 : i64}}
"toy.op"() : () -> () loc(#four)
#four = 4

// -----

// expected-error @+1 {{expected 'dialect_resources' or 'external_resources', but found 'resources'}}
{-# resources: {} #-}

// -----

// expected-error @+1 {{a resource starts with four bytes that give its alignment}}
{-# dialect_resources: {builtin: {blob: "0x01"}} #-}
