"""Puts a library's files together."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ir.codegen.artifacts import static_parts
from ir.codegen.c.names import check_library_name
from ir.codegen.library.binary import archive, data_object
from ir.codegen.library.cmake import cmake_for_archive
from ir.codegen.library.example import main_program
from ir.codegen.library.header import Declarations, header
from ir.codegen.library.sizes import check_bounded
from ir.codegen.library.sources import source_files
from ir.codegen.llvm.module import Weight
from ir.codegen.llvm.objects import object_codes
from ir.codegen.llvm.translate import translate
from ir.core.module import ModuleOp
from ir.dialects import rt
from ir.support.errors import Error, UnsupportedError
from ir.support.interface import INTERFACE_SYMBOL, NEEDS_PREFIX
from ir.support.lazy import np
from ir.support.processor import runs_machine_code, this_machine
from ir.target.host import NATIVE, Cpu, host_of
from ir.target.toolchain import Toolchain, run_tool

EXAMPLE_FILES = ("main.c", "CMakeLists.txt")
"""These may have the name of a file that the user wrote. Ours hold `SIGNATURE`."""

_GENERATED_EXTENSIONS = ("+sse4.", "+avx", "+fma", "+f16c", "+bmi", "+gfni", "+dotprod")
"""A native machine lists many more, for cryptography and the like, whose instructions no model has."""


def build_library(module: ModuleOp, name: str, shared: bool = False) -> dict[str, bytes]:
    """The files of the C library `name`, for a module that has been through `unpacked-api`."""
    check_library_name(name)
    machine = host_of(module).machine
    if host_of(module).cpu == NATIVE and not runs_machine_code():
        raise UnsupportedError(
            f"the host is by default this machine, but that is {this_machine()}, and its machine code would be for "
            "Linux; end --target with c99 for portable C, or with a CPU such as cortex-m4"
        )
    if machine.is_c99 and name.lower() == "main":  # Many file systems ignore case.
        raise Error(f"'{name}' cannot name a library of C source, since the example is main.c")
    if shared and machine.is_c99:
        raise Error(f"the host 'c99' gives source and runs no compiler; build {name}.c with -shared, or choose a CPU")
    if shared and machine.is_microcontroller:
        raise Error(f"a shared library needs an operating system, and '{machine.cpu}' has none")
    check_bounded(module)
    interface = rt.interface_of(module)
    entries = {role: getattr(interface, role) for role in ("init", "run", "deinit", "packed", "reset")}
    symbols = {role: f"{name}_{role}" for role, function in entries.items() if function}
    if interface.dims:
        symbols["run"] = f"{name}_run_sized"
    interface = replace(interface, **symbols)  # type: ignore[arg-type]
    declarations = Declarations(name, interface)
    _check_addressable(declarations, machine)
    common = {f"{name}.h": header(declarations, machine.cpu), "main.c": main_program(declarations)}
    if machine.is_c99:
        common |= source_files(module, declarations, common[f"{name}.h"], {role: entries[role] for role in symbols})
        return {file: text.encode() for file, text in common.items()}

    parts = static_parts(module, machine, name)
    exports = {entries[role]: symbol for role, symbol in symbols.items()}
    translation = translate(module, machine, exports, name, parts.renames)
    code, *kernels = object_codes(translation.parts, machine)
    objects = {f"{name}.model.o": code, **{f"{name}.kernels{at}.o": part for at, part in enumerate(kernels)}}
    objects |= parts.objects
    if translation.weights:
        objects[f"{name}.weights.o"] = data_object(translation.weights, code)
    uses_threads = any(symbol.startswith("pthread_") for symbol in translation.imports)
    flags = list(dict.fromkeys([*parts.flags, *(["-pthread"] if uses_threads else []), "-lm"]))

    files = {
        **{file: text.encode() for file, text in common.items()},
        f"lib{name}.a": archive(objects),
        "CMakeLists.txt": cmake_for_archive(name, list(parts.shared), flags).encode(),
        **parts.shared,
    }
    if shared:
        texts = {INTERFACE_SYMBOL: interface.to_json(), f"{name}_needs": NEEDS_PREFIX + _needs(machine)}
        strings = {symbol: Weight(np.frombuffer(f"{text}\0".encode(), np.uint8), 1) for symbol, text in texts.items()}
        objects[f"{name}.interface.o"] = data_object(strings, code, visible=True)
        files[f"lib{name}.so"] = _link_shared(f"lib{name}.so", objects | parts.shared, flags, machine)
    return files


def _check_addressable(declarations: Declarations, machine: Cpu) -> None:
    """The caller is told to give each tensor room for its greatest size."""
    for tensor, _, _ in (*declarations.inputs, *declarations.outputs) if declarations.dims else ():
        size = declarations.formulas.greatest_count(tensor) * tensor.dlpack_dtype[1] // 8
        if size >> (machine.index_bits - 1):
            raise Error(
                f"'{tensor.name}', of shape {tensor.shape_text}, may take {size:,} bytes, which is more than "
                f"'{machine.cpu}' can address; give --dim lower bounds"
            )


def _needs(machine: Cpu) -> str:
    used = (feature[1:] for feature in machine.features if feature.startswith(_GENERATED_EXTENSIONS))
    return " ".join([machine.triple.partition("-")[0], *used])


def _link_shared(file: str, inputs: Mapping[str, bytes], flags: Sequence[str], machine: Cpu) -> bytes:
    tools = Toolchain(machine)
    # The library's calls to its own devices' functions must not reach those of one that was loaded earlier.
    options = f"-Wl,-Bsymbolic,-soname,{file},-rpath,$ORIGIN"
    link = [*tools.compiler, *tools.flags, "-shared"]
    # The loader needs only the name of a library such as `libcuda.so.1`, so an empty one stands in for it here.
    stubs = {
        name: run_tool([*link, f"-Wl,-soname,{name}", "-xc", "-", "-o", name], {}, f"linking {file}", name)[name]
        for name in re.findall(r"^-l:(.+\.so[.\d]+)$", "\n".join(flags), re.MULTILINE)
    }
    command = [*link, options, *inputs, *(["-Wl,--no-as-needed"] if stubs else []), *flags, "-L.", "-o", file]
    return run_tool(command, {**inputs, **stubs}, f"linking {file}", file)[file]
