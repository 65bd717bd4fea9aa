"""`NAME.h`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from ir.codegen.c.names import c_string, identifiers, in_comment, macro_stem, size_in_comment
from ir.codegen.library.sizes import Formulas
from ir.core.types import HOST
from ir.support.interface import INPUT, LENGTH, CallerPool, DeviceInstance, Dim, Interface, Tensor
from ir.target.c_sizes import HELPERS

Part = TypeVar("Part", Tensor, CallerPool, DeviceInstance, Dim)

_C_TYPES = {"bool": "uint8_t", "float16": "uint16_t", "bfloat16": "uint16_t", "float32": "float", "float64": "double"}

_HOOKS = {
    "create": "int32_t index, void **handle",
    "destroy": "void *handle",
    "allocate": "size_t bytes, void **buffer, void *handle",
    "free": "void *buffer, void *handle",
    "copy_in": "void *to, size_t to_offset, const void *from, size_t bytes, void *handle",
    "copy_out": "void *to, void *from, size_t from_offset, size_t bytes, void *handle",
    "wait": "void *handle",
    "explain": "char *text, size_t size, void *handle",
}

_SIZED_TENSORS = """\
/* A tensor is dense at the sizes of its run. SHAPE_AT and COUNT_AT give those from a {name}_dims.
 * COUNT and BYTES are enough for any run. */
"""


class Member(NamedTuple, Generic[Part]):
    """A field of one of the structs."""

    part: Part
    field: str
    macro: str
    """Starts the names of its macros."""


class Declarations:
    """The C names for an interface."""

    def __init__(self, name: str, interface: Interface) -> None:
        self.name = name
        self.interface = interface
        self.inputs = self._members("INPUT", interface.inputs, [part.name for part in interface.inputs])
        self.outputs = self._members("OUTPUT", interface.outputs, [part.name for part in interface.outputs])
        self.pools = self._members("POOL", interface.pools, [part.name for part in interface.pools])
        self.devices = self._members("DEVICE", interface.devices, [part.instance for part in interface.devices])
        self.dims = self._members("DIM", interface.dims, [part.name for part in interface.dims])
        self.formulas = Formulas(interface, {member.part.name: member.field for member in self.dims})

    def _members(self, role: str, parts: Sequence[Part], names: Sequence[str]) -> list[Member[Part]]:
        return [
            Member(part, field, f"{self.name.upper()}_{role}_{macro_stem(field)}")
            for part, field in zip(parts, identifiers(names), strict=True)
        ]


def element_type(tensor: Tensor) -> str:
    return _C_TYPES.get(tensor.dtype, f"{tensor.dtype}_t")


def holder_type(member: Member[Tensor]) -> str:
    """The struct that carries a tensor whose shape is known only at run time."""
    return f"{member.macro.lower()}_tensor"


def _dim_facts(member: Member[Dim], formulas: Formulas) -> Iterator[str]:
    dim, _, macro = member
    low, high = formulas.bounds(dim.name)
    note = ", which a run works out" if dim.role != INPUT else ", which takes only its SIZES" if dim.sizes else ""
    note = ": the length of the carried state before the run" if dim.role == LENGTH else note
    yield f"/* Dimension {in_comment(dim.name)}{note} */"
    yield f"#define {macro}_MIN {low}"
    yield f"#define {macro}_MAX {high}"
    if dim.sizes:
        yield f"#define {macro}_SIZES {{{', '.join(map(str, dim.sizes))}}}"
    yield ""


def _extents(member: Member[Tensor], formulas: Formulas, is_sized: bool) -> Iterator[str]:
    """In a model with dims, every tensor has the macros that take them."""
    tensor, _, macro = member
    if tensor.shape and (tensor.is_static or tensor.has_descriptor):
        yield f"#define {macro}_SHAPE {{{', '.join(map(str, tensor.shape))}}}"
    if tensor.has_descriptor:
        return
    count = formulas.greatest_count(tensor)
    yield f"#define {macro}_COUNT {count}"
    yield f"#define {macro}_BYTES {count * tensor.dlpack_dtype[1] // 8}"
    if is_sized:
        axes = list(map(formulas.in_c, tensor.shape))
        if axes:
            yield f"#define {macro}_SHAPE_AT(dims) {{{', '.join(axes)}}}"
        yield f"#define {macro}_COUNT_AT(dims) ((int64_t){' * '.join(axes) or 1})"


def _tensor_facts(member: Member[Tensor], qualifier: str, declarations: Declarations) -> Iterator[str]:
    tensor, _, macro = member
    shape = ", ".join("?" if size == -1 else size_in_comment(str(size)) for size in tensor.shape)
    notes = [f"{tensor.dtype}[{shape}]"]
    if tensor.dtype in ("float16", "bfloat16"):
        notes.append("as its bits")
    if tensor.scale is not None:
        zero_point = tensor.zero_point or 0
        notes.append(f"real value = {tensor.scale:.9g} * (stored {'+' if zero_point < 0 else '-'} {abs(zero_point)})")
    if tensor.device != HOST:
        notes.append(f"in the memory of {in_comment(tensor.device)}")
    if tensor.room is not None:
        notes.append("at the start of room for COUNT elements")
    if tensor.written:
        notes.append("which a run may overwrite")
    yield f"/* {in_comment(tensor.name)}: {', '.join(notes)} */"
    yield f"#define {macro}_RANK {len(tensor.shape)}"
    yield from _extents(member, declarations.formulas, bool(declarations.dims))
    yield f"#define {macro}_ALIGNMENT {max(tensor.alignment, tensor.dlpack_dtype[1] // 8)}"
    if tensor.scale is not None and math.isfinite(tensor.scale):
        yield f"#define {macro}_SCALE {tensor.scale:.8e}f"
        yield f"#define {macro}_ZERO_POINT ({tensor.zero_point or 0})"
    if tensor.has_descriptor:
        yield "/* Fill this in for an input. A run fills it in for an output, whose data you must free(). */"
        data = f"{'' if tensor.written else qualifier}{element_type(tensor)} *data;"
        yield f"typedef struct {{ {data} int64_t shape[{len(tensor.shape)}]; }} {holder_type(member)};"
    yield ""


def _tensor_field(member: Member[Tensor], qualifier: str) -> str:
    tensor = member.part
    pointee = (
        holder_type(member) if tensor.has_descriptor else element_type(tensor) if tensor.device == HOST else "void"
    )
    return f"{'' if tensor.written else qualifier}{pointee} *{member.field};"


def _pool_facts(member: Member[CallerPool]) -> Iterator[str]:
    pool = member.part
    place = "" if pool.device == HOST else f", on {in_comment(pool.device)}: NULL lets init allocate it"
    if pool.is_carried:
        place = "" if pool.device == HOST else f", on {in_comment(pool.device)}, which you allocate"
        place += ": what one run leaves for the next"
    yield f"/* Pool {in_comment(pool.name)}{place} */"
    yield f"#define {member.macro}_BYTES {pool.bytes}"
    yield f"#define {member.macro}_ALIGNMENT {pool.alignment}"
    yield ""


def _struct(name: str, comment: str, fields: Sequence[str]) -> Iterator[str]:
    yield f"/* {comment} */" if fields else "/* This model has none: pass NULL. */"
    yield f"typedef struct {name} {{"
    yield from (f"    {field}" for field in fields or ["void *unused;"])
    yield f"}} {name};"
    yield ""


def _dims_struct(declarations: Declarations) -> Iterator[str]:
    if declarations.dims:
        yield from _struct(
            f"{declarations.name}_dims",
            "The sizes of one run. If the caller's are out of bounds or don't suit the model, the run gives\n"
            f" * a status before it touches any tensor or pool, and {declarations.name}_error says why.",
            [
                f"int64_t {field}; /* {'Set by the caller' if dim.role == INPUT else 'Written by the run'} */"
                for dim, field, _ in declarations.dims
            ],
        )


def _functions(declarations: Declarations) -> Iterator[str]:
    name, interface = declarations.name, declarations.interface
    context = f"const {name}_pools *pools, const {name}_devices *devices"
    sharing = "Runs on different pools and handles may overlap." if interface.reentrant else "Runs must not overlap."
    yield "/* Each gives 0 on success. Call init once, run any number of times, then deinit, all with the same"
    yield f" * pools and devices. {sharing} */"
    yield f"int32_t {interface.init}({context});"
    dims = f"{name}_dims *dims, " if interface.dims else ""
    yield f"int32_t {interface.run}({dims}const {name}_inputs *inputs, const {name}_outputs *outputs,"
    yield f"{' ' * len(f'int32_t {interface.run}(')}{context});"
    yield f"int32_t {interface.deinit}({context});"
    yield ""
    if interface.reset:
        yield "/* Forgets what earlier runs have carried, as init does. To keep several states, give a run or reset the"
        yield " * carried pools of the one that it is for. A run that fails leaves its state as it was. */"
        yield f"int32_t {interface.reset}({context});"
        yield ""
    if interface.packed:
        yield "/* Like run, on `count` DLPack tensors, which it checks: the inputs, and then the outputs. */"
        yield f"int32_t {interface.packed}(void *const *tensors, int32_t count, {context});"
        yield ""
    for prefix, hooks in {device.prefix: device.hooks for device in interface.devices}.items():
        if declared := [f"int32_t {prefix}_{hook}({_HOOKS[hook]});" for hook in _HOOKS if hook in hooks]:
            yield from ("/* The device's own functions. */", *declared, "")
    yield "/* Where and why a call failed, or NULL if the status is 0 or a device's own. */"
    yield f"static inline const char *{name}_error(int32_t status)"
    yield "{"
    yield "    switch (status) {"
    for status, site in {site.status: site for site in interface.sites}.items():
        yield f"    case {status}: return {c_string(str(site))};"
    yield from ("    default: return NULL;", "    }", "}", "")


def header(declarations: Declarations, cpu: str) -> str:
    name = declarations.name
    tensors = [
        *(line for member in declarations.inputs for line in _tensor_facts(member, "const ", declarations)),
        *(line for member in declarations.outputs for line in _tensor_facts(member, "", declarations)),
    ]
    lines = [
        f"/* The model {name}, compiled by Graft for {cpu}. Tensors are dense and row-major. */",
        f"#ifndef GRAFT_{name}_H\n#define GRAFT_{name}_H\n",
        "#include <stddef.h>\n#include <stdint.h>\n",
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        *(line for member in declarations.dims for line in _dim_facts(member, declarations.formulas)),
        *([HELPERS] if declarations.dims else []),
        *([_SIZED_TENSORS.format(name=name)] if declarations.dims else []),
        *tensors,
        *(line for pool in declarations.pools for line in _pool_facts(pool)),
        *_dims_struct(declarations),
        *_struct(
            f"{name}_inputs",
            "Where the inputs are, each with its alignment.",
            [_tensor_field(member, "const ") for member in declarations.inputs],
        ),
        *_struct(
            f"{name}_outputs",
            "Where the outputs go. None may overlap an input, a pool or another output.",
            [_tensor_field(member, "") for member in declarations.outputs],
        ),
        *_struct(
            f"{name}_pools",
            "Memory that the caller owns. It need not be cleared.",
            [f"void *{pool.field};" for pool in declarations.pools],
        ),
        *_struct(
            f"{name}_devices",
            "A handle for each device, which is passed as it is to every call on that device.",
            [f"void *{device.field};" for device in declarations.devices],
        ),
        *_functions(declarations),
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
    ]
    return "\n".join(lines)
