"""`ir-compile`: a model as a plain C library."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ir.support.collector import collection_paused
from ir.support.diagnostics import warn
from ir.support.errors import Error
from ir.support.files import make_folder, read_bytes, replacing
from ir.support.progress import doing, showing_progress

from . import cli
from .model_flags import add_compile_flags, carry_of, dims_of, options_of, shapes_of, show_report, suggesting_numbers
from .quantize_flags import quantized

if TYPE_CHECKING:
    from ir.target.target import Target

_DESCRIPTION = """\
Compile a model to a C library that needs no run time: NAME.h and libNAME.a, with an example main.c and a
CMakeLists.txt. The last item of --target chooses the CPU, as in npu,cortex-m4; by default it is this machine's.
With the host c99 the model is portable source, NAME.c, in place of libNAME.a."""


def _parser() -> cli.ArgumentParser:
    parser = cli.ArgumentParser("ir-compile", _DESCRIPTION)
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx, .tflite or .pt2 file, or an .mlir file at any stage")
    add("--name", required=True, help="names the files, and starts every C symbol")
    add("-o", dest="folder", required=True, metavar="DIR", help="where to write; made if need be")
    add("--shared", action="store_true", help="also write libNAME.so, which Python can load, and an entry for DLPack")
    add_compile_flags(parser, "1")
    return parser


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    """No file is replaced until all have been written."""
    make_folder(folder)
    with ExitStack() as pending:
        for name, content in files.items():
            pending.enter_context(replacing(folder / name)).write_bytes(content)


def _check_without_jit(target: Target | None) -> None:
    if target and target.has_onnxruntime:
        raise Error(
            "back end 'onnxruntime' runs only under the JIT, and can't be part of a C library: take it out of the "
            "target, and supply any op that Graft lacks from a plug-in, as an ir.api.CustomOp"
        )


def _compile(arguments: Sequence[str] | None) -> None:
    options = _parser().parse(arguments)
    # Imported late, so that --help and a mistyped flag are answered at once.
    from ir.analysis.report import report_of
    from ir.codegen.library import EXAMPLE_FILES, SIGNATURE, build_library, check_bounded, check_library_name
    from ir.driver.dims import checked_dims
    from ir.driver.lowering import lower
    from ir.driver.opening import open_file
    from ir.driver.shapes import signature_for
    from ir.target.target import target_of

    check_library_name(options.name)
    folder = Path(options.folder)
    with showing_progress(), collection_paused(), suggesting_numbers():
        source = open_file(options.model).carrying(carry_of(options)).for_target(options_of(options))
        _check_without_jit(source.target)
        source = quantized(source, options, options_of(options), shapes_of(options))
        module = source.module(shapes_of(options), options.entry, checked_dims(dims_of(options)))
        _check_without_jit(target_of(module))
        check_bounded(module, signature_for(module, options.entry))
        lower(module, options_of(options), until="packed-api" if options.shared else "unpacked-api")
        doing("generating machine code")
        files = build_library(module, options.name, options.shared)
    for name in EXAMPLE_FILES:
        if (folder / name).is_file() and SIGNATURE.encode() not in read_bytes(folder / name):
            warn(f"'{folder / name}' was not written by ir-compile, so it is left as it is")
            del files[name]
    if not options.shared and (stale := folder / f"lib{options.name}.so").exists():
        warn(f"'{stale}' is from an earlier build, and a linker prefers it to the new archive")
    _write(folder, files)
    show_report(options, report_of(module))


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run("ir-compile", lambda: _compile(arguments))


if __name__ == "__main__":
    sys.exit(main())
