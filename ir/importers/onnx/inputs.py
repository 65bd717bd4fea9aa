"""A model's declared inputs, and the shapes that they take once the caller has fixed the open dimensions."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx

from ir.core.sizes import UnknownSize
from ir.core.types import Type
from ir.importers.dimensions import check_shape
from ir.importers.onnx.dtypes import declared_sizes, element_type
from ir.support.errors import Error, UnsupportedAtAnySize, UnsupportedError, did_you_mean

Shapes = Mapping[str, Sequence[int]]


class DeclaredInput(NamedTuple):
    name: str
    element: Type
    dimensions: tuple[int | str, ...] | None
    """A size, or the name of an open dimension ("?" for one with no name). None where even the rank is open."""

    @property
    def is_static(self) -> bool:
        return self.dimensions is not None and all(isinstance(size, int) for size in self.dimensions)

    @property
    def shape_text(self) -> str:
        return "of any rank" if self.dimensions is None else f"[{', '.join(map(str, self.dimensions))}]"


def given_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must give: initializers that are also listed as inputs are left out."""
    stored = {tensor.name for tensor in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
    return [info for info in graph.input if info.name not in stored]


def inputs_of(graph: onnx.GraphProto) -> list[DeclaredInput]:
    declared = list(map(declared_tensor, given_inputs(graph)))
    if len({each.name for each in declared}) < len(declared):
        raise Error("the model has two inputs of the same name")
    return declared


def unfit_port(noun: str, name: str, fault: str) -> UnsupportedAtAnySize:
    advice = "cut the graph where its values are plain tensors, as onnx.utils.extract_model does"
    return UnsupportedAtAnySize(f"{noun} '{name}': {fault}; {advice}")


def tensor_element(info: onnx.ValueInfoProto, noun: str) -> Type:
    """The element type of a declared input or output, which must be a tensor."""
    kind = info.type.WhichOneof("value")
    try:
        if not isinstance(info.name, str):
            raise Error("its name is not UTF-8 text")
        if kind not in (None, "tensor_type"):
            raise UnsupportedError(f"{kind.removesuffix('_type').replace('_', ' ')} values are not supported")
        return element_type(info.type.tensor_type.elem_type)
    except UnsupportedError as failure:
        raise unfit_port(noun, info.name, str(failure)) from None
    except Error as failure:
        raise type(failure)(f"{noun} '{info.name}': {failure}") from None


def declared_tensor(info: onnx.ValueInfoProto, noun: str = "input") -> DeclaredInput:
    sizes = tuple(size if isinstance(size, int) else str(size or "?") for size in declared_sizes(info.type))
    dimensions = sizes if info.type.tensor_type.HasField("shape") else None
    return DeclaredInput(info.name, tensor_element(info, noun), dimensions)


def with_shapes(declared: Sequence[DeclaredInput], shapes: Shapes) -> list[DeclaredInput]:
    """A named dimension that `shapes` fixes for one input is fixed for those that it omits."""
    by_name = {each.name: each for each in declared}
    given: dict[str, tuple[int, ...]] = {}
    named: dict[int | str, int] = {}
    for name, shape in shapes.items():
        if name not in by_name:
            hint = did_you_mean(str(name), by_name) or f"; its inputs are {', '.join(by_name) or 'none'}"
            raise Error(f"a shape is given for '{name}', but the model has no such input{hint}")
        given[name] = _fitted(by_name[name], shape)
        pairs = zip(by_name[name].dimensions or (), given[name], strict=False)
        named |= {label: size for label, size in pairs if isinstance(label, str) and label != "?"}
    inputs = []
    for each in declared:
        sizes = given.get(each.name, each.dimensions and tuple(named.get(size, size) for size in each.dimensions))
        check_shape([size if isinstance(size, int) else 1 for size in sizes or ()], f"input '{each.name}'")
        inputs.append(each._replace(dimensions=sizes))
    return inputs


def check_fixed(inputs: Sequence[DeclaredInput], may_be_named: bool) -> None:
    """An input of unknown rank always needs a shape."""
    still_open = [each for each in inputs if (each.dimensions is None if may_be_named else not each.is_static)]
    if still_open:
        listing = ", ".join(f"'{each.name}' is {each.shape_text}" for each in still_open)
        name, sizes = still_open[0].name, [n if isinstance(n, int) else 1 for n in still_open[0].dimensions or (1,)]
        raise (UnknownSize if may_be_named else Error)(
            f"the model's inputs have open dimensions: {listing}; fix them, as in "
            f"--shape {name}={'x'.join(map(str, sizes))} or shapes={{{name!r}: {tuple(sizes)}}}"
        )


def _fitted(declared: DeclaredInput, shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise Error(f"the shape of input '{declared.name}' must be a sequence of integers, not {shape!r}") from None
    wanted = sizes if declared.dimensions is None else declared.dimensions
    if len(wanted) != len(sizes) or any(isinstance(a, int) and a != b for a, b in zip(wanted, sizes, strict=True)):
        raise Error(f"input '{declared.name}' is declared {declared.shape_text}, so it cannot be {list(sizes)}")
    return sizes
