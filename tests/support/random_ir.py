"""Hypothesis strategies for types, attributes and whole modules."""

from hypothesis import strategies as st

from ir.core import attributes as a
from ir.core import types as t
from ir.core.elements import DenseAttr
from ir.core.floats import float_to_bits
from ir.core.module import ModuleOp
from ir.core.operation import Block, Region, UnregisteredOp
from ir.support import location as places


def tuples_of(items, most=3):
    return st.lists(items, max_size=most).map(tuple)


texts = st.one_of(
    st.text(st.characters(codec="utf-8"), max_size=6),
    st.binary(max_size=4).map(lambda data: data.decode("utf-8", "surrogateescape")),
    st.sampled_from(["loc", "f32", "true", "a.b", "0", '"\t\\\n', "// x", "{-#", "#a", "}"]),
)
names = texts.filter(bool)
float_types = st.sampled_from([t.FloatType(name) for name in t.FLOAT_WIDTHS])
integer_types = st.just(t.I1) | st.builds(
    t.IntegerType, st.sampled_from([2, 7, 8, 16, 24, 32, 64, 65]), st.sampled_from(["", "s", "u"])
)
scalar_types = float_types | integer_types | st.just(t.INDEX)
shapes = tuples_of(st.sampled_from([t.DYNAMIC, 0, 1, 4]))
devices = st.none() | st.builds(a.StringAttr, texts)
types = st.recursive(
    st.one_of(
        scalar_types,
        st.builds(t.ComplexType, float_types),
        st.builds(t.TensorType, shapes, scalar_types, devices),
        st.builds(t.MemRefType, shapes, scalar_types, st.none(), devices),
        st.builds(t.VectorType, tuples_of(st.integers(1, 8)), scalar_types),
        st.sampled_from([t.OpaqueType("!toy.plain"), t.OpaqueType('!toy.body<(x) -> "]">')]),
    ),
    lambda inner: st.builds(t.FunctionType, tuples_of(inner), tuples_of(inner)),
    max_leaves=3,
)


def scalars(type):
    """Any bit pattern of a float, or any value of an integer."""
    if isinstance(type, t.FloatType) and type.width > 64:
        # MLIR reads decimals through a double, so it can't keep the other patterns of these types.
        return st.floats().map(lambda value: float_to_bits(value, type))
    if isinstance(type, t.FloatType):
        return st.integers(0, (1 << type.width) - 1)
    return st.integers(*(t.I64 if type == t.INDEX else type).bounds)


@st.composite
def numbers(draw):
    type = draw(scalar_types)
    return (a.FloatAttr if isinstance(type, t.FloatType) else a.IntegerAttr)(draw(scalars(type)), type)


@st.composite
def dense_elements(draw):
    type = t.TensorType(draw(tuples_of(st.integers(0, 3))), draw(scalar_types))
    values = draw(st.lists(scalars(type.element), min_size=type.count, max_size=type.count))
    items = [value.to_bytes(type.element.byte_size, "little", signed=value < 0) for value in values]
    return DenseAttr(type, b"".join(items[:1] if len(set(items)) == 1 else items))


@st.composite
def dense_arrays(draw):
    element = draw(st.sampled_from([t.I1, t.I8, t.I64, t.F32, t.F64]))
    return a.DenseArrayAttr(element, draw(tuples_of(scalars(element))))


attributes = st.recursive(
    st.one_of(
        numbers(),
        dense_elements(),
        dense_arrays(),
        st.just(a.UNIT),
        st.builds(a.StringAttr, texts),
        st.builds(a.TypeAttr, types),
        st.builds(a.SymbolRefAttr, names, tuples_of(names, 2)),
        st.builds(a.StridedLayoutAttr, tuples_of(st.none() | st.integers(1, 9)), st.none() | st.integers(-9, 9)),
    ),
    lambda inner: (
        st.builds(a.ArrayAttr, tuples_of(inner)) | st.dictionaries(names, inner, max_size=3).map(a.DictAttr.of)
    ),
    max_leaves=4,
)
locations = st.recursive(
    st.just(places.UNKNOWN) | st.builds(places.FileLocation, texts, st.integers(0, 99), st.integers(0, 99)),
    lambda inner: st.one_of(
        st.builds(places.NameLocation, texts, inner),
        st.builds(places.CallSiteLocation, inner, inner),
        st.builds(places.FusedLocation, tuples_of(inner)),
    ),
    max_leaves=3,
)


def _op(draw, visible, depth):
    regions = [_region(draw, visible, depth + 1) for _ in range(draw(st.integers(0, 2 if depth < 2 else 0)))]
    op = UnregisteredOp(
        draw(tuples_of(st.sampled_from(visible))) if visible else (),
        draw(tuples_of(types)),
        draw(st.dictionaries(names, attributes, max_size=2)),
        regions,
        draw(locations),
    )
    op.name = draw(st.sampled_from(["toy.op", "toy.other op", 'toy."']))
    op.properties = draw(st.none() | attributes)
    return op


def _region(draw, outer, depth):
    """What the entry block defines is visible in all blocks. In a lone block, a use may come first."""
    region = Region(Block(draw(tuples_of(types, 2))) for _ in range(draw(st.integers(0, 3))))
    for block in region.blocks:
        visible = outer + block.arguments
        for _ in range(draw(st.integers(len(region.blocks) > 1, 2))):
            visible += block.append(_op(draw, visible, depth)).results
        if len(region.blocks) > 1:
            block.last.successors = draw(tuples_of(st.sampled_from(region.blocks[1:]), 2))
        elif block.first and visible:
            block.first.set_operands([visible[-1]])
        if block is region.block:
            outer = visible
    return region


@st.composite
def modules(draw):
    module, visible = ModuleOp.empty(), []
    for _ in range(draw(st.integers(1, 3))):
        visible += module.block.append(_op(draw, visible, 0)).results
    return module
