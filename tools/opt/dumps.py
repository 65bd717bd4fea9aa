"""The `--mlir-print-ir-*` flags."""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

from ir.core.operation import Op
from ir.core.symbols import symbol_name
from ir.rewrite.manager import Observer
from ir.rewrite.passes import PASSES, Pass
from ir.rewrite.pipeline import find_pass
from ir.text import PrintOptions, weights, writing

_EVERYTHING = PrintOptions(generic=True, debuginfo=True)


def _current_names(names: list[str]) -> set[str]:
    return {(find_pass(name) or PASSES.get(name)).name for name in names}


class Dumps(Observer):
    def __init__(self, options: argparse.Namespace, printing: PrintOptions) -> None:
        self._options = options
        self._printing = printing
        self._before = _current_names(options.mlir_print_ir_before)
        self._after = _current_names(options.mlir_print_ir_after)
        self._text_before: str | None = None
        self._files_written: Counter[Op] = Counter()

    def _wants_after(self, step: Pass) -> bool:
        return bool(self._options.mlir_print_ir_after_all) or step.name in self._after

    def before(self, step: Pass, op: Op) -> None:
        if self._options.mlir_print_ir_before_all or step.name in self._before:
            self._dump("Before", step, op)
        if self._options.mlir_print_ir_after_change and self._wants_after(step):
            self._text_before = writing.render(op, _EVERYTHING).text

    def after(self, step: Pass, op: Op) -> None:
        if not self._wants_after(step) or self._options.mlir_print_ir_after_failure:
            return
        if self._text_before is None or self._text_before != writing.render(op, _EVERYTHING).text:
            self._dump("After", step, op)

    def failed(self, step: Pass, op: Op) -> None:
        if self._options.mlir_print_ir_after_failure or self._wants_after(step):
            self._dump("After", step, op, " Failed")

    def _dump(self, when: str, step: Pass, op: Op, outcome: str = "") -> None:
        shown, scope = op, ""
        if self._options.mlir_print_ir_module_scope:
            name = symbol_name(op)
            shown, scope = [op, *op.ancestors()][-1], f" ('{op.name}' operation{f': @{name}' if name else ''})"
        header = f"// -----// IR Dump {when} {type(step).__name__}{outcome} ({step.name}){scope} //----- //\n"
        rendered = writing.render(shown, self._printing)
        rendered = rendered._replace(text=f"{header}{rendered.text}\n")
        if self._options.mlir_print_ir_tree_dir:
            writing.write(rendered, self._new_file(step, op), share_weights=True)
        else:
            weights.store_in_cache(rendered.weights)
            sys.stderr.write(rendered.text)

    def _new_file(self, step: Pass, op: Op) -> Path:
        """As in MLIR: a folder for each op, and in the file's name the count of dumps at each level."""
        levels = [op, *op.ancestors()][::-1]
        names = [f"{level.name}_{symbol_name(level) or 'no-symbol-name'}" for level in levels]
        folder = Path(self._options.mlir_print_ir_tree_dir, *(re.sub(r"[^\w-]", "_", name)[:200] for name in names))
        folder.mkdir(parents=True, exist_ok=True)
        prefix = "".join(f"{self._files_written[level]}_" for level in levels)
        self._files_written[op] += 1
        return folder / f"{prefix}{step.name}.mlir"
