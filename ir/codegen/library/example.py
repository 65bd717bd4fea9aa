"""`main.c` and `CMakeLists.txt`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from importlib.resources import files
from string import Template

from ir.codegen.c.names import c_string
from ir.codegen.library.header import Declarations, Member, element_type, holder_type
from ir.core.sizes.examples import entry_conditions, example_values
from ir.core.types import HOST
from ir.support.interface import INPUT, Tensor

SIGNATURE = "ir-compile overwrites this file for as long as it has this line."

_LOAD = """
static void load(const char *path, void *data, size_t bytes)
{
    FILE *file = fopen(path, "rb");
    if (file == NULL || fread(data, 1, bytes, file) != bytes || fgetc(file) != EOF) {
        fprintf(stderr, "%s must be a file of %lu bytes\\n", path, (unsigned long)bytes);
        exit(EXIT_FAILURE);
    }
    fclose(file);
}
"""
_SAVE = """
static void save(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    if (file == NULL || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0) {
        fprintf(stderr, "cannot write %s\\n", path);
        exit(EXIT_FAILURE);
    }
}
"""
_SET_DIM = """
static int set_dim(const char *argument, const char *field, int64_t *size)
{
    size_t length = strlen(field);
    char *end;
    if (strncmp(argument, field, length) != 0 || argument[length] != '=') return 0;
    *size = strtoll(argument + length + 1, &end, 10);
    return end > argument + length + 1 && *end == 0;
}
"""
_SIZED_USAGE = """ *
 * Sizes come first, as in `main {example} INPUT...`. Those are the values that they have otherwise.
"""


def _count(member: Member[Tensor]) -> str:
    return f"{member.macro}_COUNT" if member.part.is_static else f"{member.macro}_COUNT_AT(dims)"


def _bytes(member: Member[Tensor], variable: str) -> str:
    return f"{member.macro}_BYTES" if member.part.is_static else f"(size_t){_count(member)} * sizeof *{variable}"


def _reading_dims(declarations: Declarations, values: Mapping[str, int]) -> str:
    """Takes the sizes off the arguments. The files are read before the run can refuse those that are too large."""
    given = [member for member in declarations.dims if member.part.role == INPUT]
    fields = ", ".join(str(values.get(member.part.name, 0)) for member in declarations.dims)
    lines = [f"{declarations.name}_dims dims = {{{fields}}};", ""]
    if given:
        tests = " &&\n            ".join(f'!set_dim(argv[1], "{field}", &dims.{field})' for _, field, _ in given)
        lines += ["for (; argc > 1; argc--, argv++) {", f"    if ({tests}) break;", "    argv[1] = argv[0];", "}"]
    for _, field, macro in given:
        lines += [
            f"if (dims.{field} < {macro}_MIN || dims.{field} > {macro}_MAX) {{",
            f'    fprintf(stderr, "{field} must be from %ld to %ld\\n", (long){macro}_MIN, (long){macro}_MAX);',
            "    return EXIT_FAILURE;",
            "}",
        ]
    return "".join(f"    {line}\n" if line else "\n" for line in lines)


class _Program:
    """The parts of `main.c` that depend on the model."""

    def __init__(self, declarations: Declarations) -> None:
        self.buffers: list[str] = []
        self.before: list[str] = []
        self.after: list[str] = []
        self.formulas = declarations.formulas
        self.devices = {device.part.instance: device for device in declarations.devices}

    def hook(self, instance: str, hook: str, *arguments: str) -> list[str]:
        """The call of a device's function, if it has it."""
        member = self.devices.get(instance)
        if member is None or hook not in member.part.hooks:
            return []
        handle = f"{'&' if hook == 'create' else ''}devices.{member.field}"
        return [f'check("{hook}", {member.part.prefix}_{hook}({", ".join([*arguments, handle])}));']

    def buffer(self, member: Member[Tensor], variable: str) -> None:
        tensor = member.part
        count = math.prod(map(abs, tensor.shape)) if tensor.has_descriptor else self.formulas.greatest_count(tensor)
        size = f"{member.macro}_COUNT" if count and not tensor.has_descriptor else max(count, 1)
        self.buffers.append(f"static {element_type(tensor)} {variable}[{size}] ALIGNED({member.macro}_ALIGNMENT);")

    def stage(self, member: Member[Tensor], variable: str) -> str:
        """Give a tensor memory on its device, where it has one, and name what the model gets."""
        allocation = self.hook(member.part.device, "allocate", f"sizeof {variable}", f"&{variable}_there")
        if allocation:
            self.buffers.append(f"static void *{variable}_there;")
            self.before += allocation
        return f"{variable}_there" if allocation else variable

    def add_input(self, member: Member[Tensor], position: int) -> str:
        tensor, variable = member.part, f"input_{position}"
        self.buffer(member, variable)
        size = f"sizeof {variable}" if tensor.has_descriptor else _bytes(member, variable)
        self.before.append(f"if (argc > input_count) load(argv[{1 + position}], {variable}, {size});")
        if tensor.has_descriptor:
            shape = ", ".join(str(abs(size)) for size in tensor.shape)
            self.buffers.append(f"static {holder_type(member)} {variable}_tensor = {{{variable}, {{{shape}}}}};")
            return f"&{variable}_tensor"
        if (there := self.stage(member, variable)) != variable:
            self.before += self.hook(tensor.device, "copy_in", there, "0", variable, size)
            self.before.append(f"inputs.{member.field} = {there};")
            self.after += self.hook(tensor.device, "free", there)
        return variable

    def add_output(self, member: Member[Tensor], position: int) -> str:
        tensor, variable = member.part, f"output_{position}"
        data, count, release = variable, _count(member), []
        if not tensor.has_descriptor:
            self.buffer(member, variable)
            if (there := self.stage(member, variable)) != variable:
                self.before.append(f"outputs.{member.field} = {there};")
                self.after += self.hook(tensor.device, "copy_out", variable, there, "0", _bytes(member, variable))
                self.after += self.hook(tensor.device, "wait") + self.hook(tensor.device, "free", there)
        else:
            self.buffers.append(f"static {holder_type(member)} {variable};")
            data, release = f"{variable}.data", [f"free({variable}.data);"]
            count = " * ".join(f"{variable}.shape[{axis}]" for axis in range(len(tensor.shape)))
        self.after += [
            f'printf("%s:", {c_string(tensor.name)});',
            f'for (int i = 0; i < {count} && i < shown_count; i++) printf(" %.9g", (double){data}[i]);',
            f'puts({count} > shown_count ? " ..." : "");',
            f"if (argc > 1 + input_count) save(argv[{1 + position} + input_count], {data}, {count} * sizeof *{data});",
            *release,
        ]
        return f"&{variable}" if tensor.has_descriptor else variable


def main_program(declarations: Declarations) -> str:
    program = _Program(declarations)
    for device in declarations.interface.devices:
        program.before += program.hook(device.instance, "create", str(device.index))
    inputs = [program.add_input(member, position) for position, member in enumerate(declarations.inputs)]
    outputs = [program.add_output(member, position) for position, member in enumerate(declarations.outputs)]
    pools = []
    for position, (pool, field, macro) in enumerate(declarations.pools):
        is_ours = pool.device == HOST and pool.bytes > 0
        pools.append(f"pool_{position}" if is_ours else "NULL")
        if pool.is_carried and not is_ours:
            program.before += program.hook(pool.device, "allocate", f"{macro}_BYTES", f"&pools.{field}")
            program.after += program.hook(pool.device, "free", f"pools.{field}")
        if is_ours:
            program.buffers.append(f"static uint8_t pool_{position}[{macro}_BYTES] ALIGNED({macro}_ALIGNMENT);")
    for instance in reversed(program.devices):
        program.after += program.hook(instance, "destroy")
    values = example_values(declarations.interface.dims, entry_conditions(declarations.interface), {})
    example = " ".join(f"{field}={values[dim.name]}" for dim, field, _ in declarations.dims if dim.role == INPUT)
    return Template(files(__package__).joinpath("main.c.template").read_text("utf-8")).substitute(
        name=declarations.name,
        signature=SIGNATURE,
        input_count=len(inputs),
        output_count=len(outputs),
        buffers="\n".join(program.buffers),
        helpers=(_LOAD if inputs else "") + (_SAVE if outputs else "") + (_SET_DIM if example else ""),
        sized_usage=_SIZED_USAGE.format(example=example) if example else "",
        sized_includes="#include <string.h>\n" if example else "",
        dims=_reading_dims(declarations, values) if declarations.dims else "",
        run=f"{declarations.interface.run}({'&dims, ' if declarations.dims else ''}",
        input_fields=", ".join(inputs) or "NULL",
        output_fields=", ".join(outputs) or "NULL",
        pool_fields=", ".join(pools) or "NULL",
        device_fields=", ".join(["NULL"] * len(declarations.devices)) or "NULL",
        before="".join(f"    {line}\n" for line in program.before),
        after="\n".join(f"    {line}" for line in program.after),
    )
