"""One run of `ir-opt`: each part of the input goes through the parser, the passes and the printer."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence

from ir.core.elements import HEX_ELEMENTS
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.driver.opening import TEXT, format_of
from ir.rewrite import manager
from ir.rewrite.pipeline import Step, format_pipeline, parse_pipeline
from ir.support import sources
from ir.support.collector import collection_paused
from ir.support.diagnostics import Diagnostic, DiagnosticError, handling
from ir.support.errors import Error
from ir.support.location import UNKNOWN, FileLocation
from ir.text import PrintOptions, reading, weights, writing
from ir.text.roundtrip import check_round_trip

from .. import cli
from ..model_flags import carry_of, dims_of, shapes_of, suggesting_numbers
from . import listings, reproducers
from .dumps import Dumps
from .expectations import find_expectations, mismatches
from .measurements import Statistics, Timing
from .splitting import split

_SHOWN = {"errors": ("error",), "warnings": ("error", "warning"), "remarks": ("error", "warning", "remark")}
_OP_IN_NOTE = PrintOptions(generic=True, local_scope=True, elide_larger_than=16)
_NOTE_LINES = 40


class Session:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._filename = reading.name_of(options.input)
        self._is_model = format_of(options.input) != TEXT
        self._is_strict = options.pass_pipeline is not None or options.run_reproducer
        self._steps: Sequence[Step] = options.passes or parse_pipeline(options.pass_pipeline or "")
        hex_limit = options.mlir_print_elementsattrs_with_hex_if_larger
        self._printing = PrintOptions(
            options.mlir_print_op_generic,
            options.mlir_print_debuginfo,
            options.mlir_print_local_scope,
            options.mlir_elide_elementsattrs_if_larger,
            HEX_ELEMENTS if hex_limit is None else hex_limit,
        )
        self._timing, self._statistics = Timing(), Statistics()
        counters = [self._statistics] if options.mlir_pass_statistics else []
        self._observers = [Dumps(options, self._printing), *counters, self._timing]
        self._failed = False

    def run(self) -> int:
        options = self._options
        if options.list_passes or options.show_dialects:
            sys.stdout.write(listings.list_passes() if options.list_passes else listings.list_dialects())
            return 0
        with collection_paused():
            parts = [self._check(text, first_line) for text, first_line in self._split(self._read())]
        with self._timing.phase("Output"):
            text = f"{options.output_split_marker}\n".join(part.text for part in parts)
            result = writing.Rendered(text, {name: weight for part in parts for name, weight in part.weights.items()})
            if options.output == "-":
                weights.store_in_cache(result.weights)
                sys.stdout.flush()
                sys.stdout.buffer.write(result.encoded())
            elif not self._failed:
                writing.write(result, options.output)
        if options.mlir_pass_statistics:
            sys.stderr.write(self._statistics.report())
        if options.mlir_timing:
            sys.stderr.write(self._timing.report())
        return int(self._failed)

    def _read(self) -> str:
        """The text. A model has none, and is imported in place of the parsing."""
        if self._is_model:
            cli.check_not_overwriting(self._options.input, self._options.output)
            return ""
        text = reading.read_source(self._options.input)
        sources.remember(self._filename, text)
        return text

    def _split(self, text: str) -> Iterator[tuple[str, int]]:
        marker = (self._options.split_input_file or "").strip()

        def warn(line: int) -> None:
            place = FileLocation(self._filename, line, 1)
            self._show(Diagnostic("warning", f"near miss with file split marker '{marker}'", place))

        return split(text, marker, warn)

    # Diagnostics.

    def _check(self, text: str, first_line: int) -> writing.Rendered:
        """Process one part. Its diagnostics are shown, or else compared with the expected ones."""
        mode = self._options.verify_diagnostics
        result = writing.Rendered("", {})
        try:
            if mode == "false":
                with handling(self._show):
                    return self._process(text, first_line)
            expectations = find_expectations(text, self._filename, first_line)
        except Error as failure:
            self._fail(failure)
            return result
        reported: list[Diagnostic] = []
        try:
            with handling(reported.append):
                result = self._process(text, first_line)
        except Error as failure:
            reported.append(_diagnostic(failure))
        for mismatch in mismatches(expectations, reported, self._filename, mode == "only-expected"):
            self._failed = True
            cli.show(mismatch)
        return result

    def _fail(self, failure: Error) -> None:
        self._failed = True
        diagnostic = _diagnostic(failure)
        if self._options.mlir_print_op_on_diagnostic and isinstance(diagnostic.op, Op):
            lines = writing.render(diagnostic.op, _OP_IN_NOTE).text.splitlines()
            shown = "\n".join(lines[:_NOTE_LINES] + ["..."] * (len(lines) > _NOTE_LINES))
            separator = "\n" if len(lines) > 1 else " "
            place = diagnostic.location.position or diagnostic.location.text_position or UNKNOWN
            diagnostic.notes.insert(0, Diagnostic("note", f"see current operation:{separator}{shown}", place))
        self._show(diagnostic, failure)

    def _show(self, diagnostic: Diagnostic, failure: Error | None = None) -> None:
        options = self._options
        if diagnostic.severity not in _SHOWN[options.mlir_diagnostic_verbosity_level]:
            return
        if options.mlir_print_stacktrace_on_diagnostic:
            import traceback

            frames = traceback.format_tb(failure.__traceback__) if failure else traceback.format_stack()
            message = f"diagnostic emitted with trace:\n{''.join(frames).rstrip()}"
            diagnostic.notes.append(Diagnostic("note", message, diagnostic.location))
        if options.mlir_disable_diagnostic_notes:
            diagnostic.notes.clear()
        if failure is None or isinstance(failure, DiagnosticError):
            cli.show(diagnostic, "ir-opt" if self._is_model else None)
        else:
            print(f"ir-opt: error: {diagnostic}", file=sys.stderr)

    # The work.

    def _parse(self, text: str, first_line: int) -> tuple[ModuleOp, Op]:
        """The module, and the input's top-level op."""
        options = self._options
        if self._is_model:
            from ir.driver.lowering import module_of
            from ir.passes.partition import Partition

            target = next((step.target for step in self._steps if isinstance(step, Partition)), None)
            with suggesting_numbers():
                shapes, dims, carry = shapes_of(options), dims_of(options), carry_of(options)
                module = module_of(options.input, shapes, dims=dims, carry=carry, target=target)
            return module, module
        if flag := next((name for name in ("shape", "dim", "carry") if getattr(options, name)), None):
            raise cli.UsageError(f"--{flag} is for an .onnx or .tflite model")
        return reading.parse_top_level(
            text,
            filename=self._filename,
            first_line=first_line,
            folders=reading.weights_folders(options.input),
            allow_unregistered=options.allow_unregistered_dialect,
            implicit_module=not options.no_implicit_module,
        )

    def _process(self, text: str, first_line: int) -> writing.Rendered:
        options = self._options
        with self._timing.phase("Parser"):
            module, top = self._parse(text, first_line)
        steps = self._steps
        if options.run_reproducer:
            steps, options.verify_each = reproducers.stored_pipeline(top)
        reproducers.forget_pipeline(top)
        if options.verify_roundtrip:
            check_round_trip(module)
        if options.threads is not None:
            from ir.driver.threads import check_threads, set_threads

            set_threads(module, options.threads)
        if options.dump_pass_pipeline:
            print(f"Pass Manager with {len(steps)} passes:\n{format_pipeline(steps)}\n", file=sys.stderr)
        self._run_passes(module, steps)
        if options.threads is not None:
            check_threads(module)  # A pass may have chosen the target.
        if options.verify_roundtrip and steps:
            check_round_trip(module)
        return self._result(module, top, is_verified=options.verify_each or not steps)

    def _run_passes(self, module: ModuleOp, steps: Sequence[Step]) -> None:
        options = self._options
        wants_reproducer = options.mlir_generate_reproducer or options.mlir_pass_pipeline_crash_reproducer
        recorder = reproducers.Recorder(options, module, steps) if wants_reproducer else None
        observers = [recorder, *self._observers] if recorder else self._observers
        try:
            manager.run(module, steps, strict=self._is_strict, verify_each=options.verify_each, observers=observers)
        except Exception:
            if recorder and (path := recorder.finish(failed=True)):
                print(f"ir-opt: a pass failed; reproducer generated at '{path}'", file=sys.stderr)
            raise
        if recorder:
            recorder.finish(failed=False)

    def _result(self, module: ModuleOp, top: Op, is_verified: bool) -> writing.Rendered:
        options = self._options
        if options.emit_llvm or options.emit_asm:
            from .products import host_code

            result = writing.Rendered(host_code(module, options.emit_asm, self._is_strict, self._observers), {})
        else:
            # Passes may have replaced a lone top-level op, or given it company.
            is_alone = top.parent is module.block and module.block.first is module.block.last
            with self._timing.phase("Output"):
                result = writing.render(top if is_alone else module, self._printing, verified=is_verified)
        if options.report:
            from ir.analysis.report import report_of, save_report
            from ir.passes.lift_cf_to_scf import LiftCfToScf

            LiftCfToScf().run(module)
            save_report(report_of(module), options.report)
        return result


def _diagnostic(failure: Error) -> Diagnostic:
    return failure.diagnostic if isinstance(failure, DiagnosticError) else Diagnostic("error", str(failure))
