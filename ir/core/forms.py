"""The custom syntaxes that ops share. An op names its form; the grammar has one rule for each."""

from __future__ import annotations

from enum import Enum, auto


class Form(Enum):
    """Operands and attributes follow upstream's order and names for the ops in each example."""

    GENERIC = auto()
    """No custom syntax."""
    FUNCTIONAL = auto()
    """`%r = nn.add %a, %b {attributes} : (types) -> types`, then any regions. All of Graft's own ops."""
    MODULE = auto()
    """`module @name attributes {...} {...}`"""
    FUNCTION = auto()
    """`func.func private @name(%a: type) -> type attributes {...} {...}`"""
    CALL = auto()
    """`func.call @name(%a) : (types) -> types`"""
    RETURN = auto()
    """`func.return %a, %b : types`; also `scf.yield`."""
    CONSTANT = auto()
    """`arith.constant 1.0 : f32`"""
    SAME_TYPE = auto()
    """`arith.addf %a, %b fastmath<fast> : f32`: operands and result have one type."""
    COMPARE = auto()
    """`arith.cmpi slt, %a, %b : i32`"""
    SELECT = auto()
    """`arith.select %c, %a, %b : f32`"""
    CLAMP = auto()
    """`math.clampf %a to [%low, %high] : f32`"""
    CAST = auto()
    """`arith.extf %a : f16 to f32`; also `vector.broadcast`, `vector.bitcast`, `memref.cast`..."""
    FOR = auto()
    IF = auto()
    WHILE = auto()
    CONDITION = auto()
    """`scf.condition(%c) %a : type`"""
    PARALLEL = auto()
    """`scf.parallel (%i) = (%a) to (%b) step (%c) init (%x) -> type {...}`"""
    REDUCE = auto()
    """`scf.reduce(%a : type) {...}`"""
    FORALL = auto()
    """`scf.forall (%i, %j) in (4, %n) {...}`"""
    EXECUTE = auto()
    """`scf.execute_region -> type {...}`"""
    SWITCH = auto()
    """`scf.index_switch %i -> type case 1 {...} default {...}`"""
    ALLOC = auto()
    """`memref.alloc(%n) {alignment = 64} : memref<?xf32>`; also `memref.alloca`."""
    OPERANDS = auto()
    """`memref.dealloc %m : memref<4xf32>`: a type for each operand, and inferred results."""
    COPY = auto()
    """`memref.copy %a, %b : memref<4xf32> to memref<4xf32>`"""
    DIM = auto()
    """`memref.dim %m, %i : memref<?xf32>`"""
    LOAD = auto()
    """`memref.load %m[%i] : memref<4xf32>`"""
    STORE = auto()
    """`memref.store %v, %m[%i] : memref<4xf32>`"""
    GLOBAL = auto()
    """`memref.global "private" constant @name : memref<4xf32> = dense<...>`"""
    GET_GLOBAL = auto()
    """`memref.get_global @name : memref<4xf32>`"""
    VIEW = auto()
    """`memref.view %m[%offset][%sizes] : memref<64xi8> to memref<4xf32>`"""
    SUBVIEW = auto()
    REINTERPRET = auto()
    """`memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [1] : type to type`"""
    REGROUP = auto()
    """`memref.expand_shape %m [[0, 1]] output_shape [2, %n] : type into type`; also `memref.collapse_shape`."""
    PERMUTE = auto()
    """`memref.transpose %m (i, j) -> (j, i) : type to type`"""
    ASSUME = auto()
    """`memref.assume_alignment %m, 16 : memref<4xf32>`"""
    PREFETCH = auto()
    """`memref.prefetch %m[%i], read, locality<3>, data : memref<4xf32>`"""
    VECTOR_LOAD = auto()
    """`vector.load %m[%i] : memref<64xf32>, vector<8xf32>`"""
    VECTOR_STORE = auto()
    MASKED_LOAD = auto()
    MASKED_STORE = auto()
    TRANSFER_READ = auto()
    TRANSFER_WRITE = auto()
    EXTRACT = auto()
    """`vector.extract %v[0] : f32 from vector<8xf32>`"""
    INSERT = auto()
    SHUFFLE = auto()
    REDUCTION = auto()
    """`vector.reduction <add>, %v : vector<8xf32> into f32`"""
    RESULT_TYPE = auto()
    """`vector.create_mask %n : vector<8xi1>`; also `vector.step` and `vector.from_elements`."""
    CONSTANT_MASK = auto()
    """`vector.constant_mask [3] : vector<8xi1>`"""
    TRANSPOSE = auto()
    """`vector.transpose %v, [1, 0] : type to type`"""
    INSERT_SLICE = auto()
    """`vector.insert_strided_slice %part, %whole {attributes} : type into type`"""
    INTERLEAVE = auto()
    """`vector.interleave %a, %b : type -> type`; also `vector.deinterleave`."""
    GATHER = auto()
    """`vector.gather %m[%i] [%v], %mask, %rest : types into type`; also `vector.scatter`."""
    MULTI_REDUCTION = auto()
    """`vector.multi_reduction <add>, %v, %acc [1] : type to type`"""
    OUTER_PRODUCT = auto()
    """`vector.outerproduct %a, %b, %acc : type, type`"""
    CONTRACT = auto()
    """`vector.contract {traits} %a, %b, %acc : type, type into type`"""
    PRINT = auto()
    """`vector.print %v : type punctuation <comma>`, or `vector.print str "text"`"""
