"""`plan-memory` on hard packing problems, each written as a program of `memref.alloc` ops.

MiniMalloc's problems are read from `$IR_TEST_DATA/minimalloc/*.csv`, or from the files given: `benchmarks/challenging`
of https://github.com/google/minimalloc. Times are CPU time, and include the checker.
"""

from __future__ import annotations

import argparse
import csv
import random
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import ir
from benchmarks.models import public_data
from ir.analysis.packing import Item
from ir.analysis.report import report_of
from ir.driver.module import op_of

CAPACITY = 1 << 20


def read_problem(path: Path) -> list[Item]:
    with path.open() as file:
        return [Item(int(row["lower"]), int(row["upper"]) - 1, int(row["size"])) for row in csv.DictReader(file)]


def random_problem(count: int, mean_life: int) -> list[Item]:
    generator = random.Random(0)
    lives = [1 + int(generator.expovariate(1 / mean_life)) for _ in range(count)]
    return [Item(first, first + life, 64 * generator.randint(1, 1000)) for first, life in enumerate(lives)]


def program(items: Sequence[Item]) -> str:
    """Each buffer is written at the start of its life, and read at the end."""
    events = []
    for at, (first, last, size, _) in enumerate(items):
        type = f"memref<{size}xi8>"
        events.append((first, 0, f"%b{at} = memref.alloc() : {type}\nmemref.store %one, %b{at}[%zero] : {type}"))
        events.append((last, 1, f"%v{at} = memref.load %b{at}[%zero] : {type}"))
    head = ["func.func @main() {", "%zero = arith.constant 0 : index", "%one = arith.constant 1 : i8"]
    return "\n".join([*head, *(text for _, _, text in sorted(events)), "return", "}"])


def plan(items: Sequence[Item], options: str = "") -> tuple[int | None, int, float, float]:
    """The pool's size (None if the plan does not fit) and lower bound, and the seconds to parse and to plan."""
    text, start = program(items), time.process_time()
    module, parsed = ir.parse(text), time.process_time()
    try:
        module = ir.run_passes(module, f"builtin.module(plan-memory{{{options}}})")
    except ir.Error as error:
        if "does not fit" not in str(error):
            raise
        return None, 0, parsed - start, time.process_time() - parsed
    seconds = time.process_time() - parsed
    (pool,) = report_of(op_of(module))["pools"]
    return pool["bytes"], pool["lower_bound"], parsed - start, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder = public_data("minimalloc")
    parser.add_argument("files", nargs="*", type=Path, default=sorted(folder.glob("*.csv")))
    parser.add_argument("--buffers", type=int, default=10_000, help="of the random problems; 0 leaves them out")
    options = parser.parse_args()
    if options.files:
        print(f"| Problem | Buffers | No size: of {CAPACITY:,} bytes | s | Size given | s |\n|---|---|---|---|---|---|")
        ratios = []
        for path in options.files:
            items = read_problem(path)
            (size, _, *free), (fitted, _, *bound) = plan(items), plan(items, f"pools=sram:{CAPACITY}")
            ratios.append((size or 0) / CAPACITY)
            print(
                f"| {path.name.split('.')[0]} | {len(items)} | {ratios[-1]:.3f} | {sum(free):.1f} "
                f"| {'fits' if fitted else 'fails'} | {sum(bound):.1f} |",
                flush=True,
            )
        print(f"\nOn average {statistics.mean(ratios):.3f}.\n")
    else:
        print(f"No problems of MiniMalloc's in {folder}; see --help.\n")
    if options.buffers:
        print("| Buffers | Mean life, in buffers | Above the lower bound | Parse, s | Plan, s |\n|---|---|---|---|---|")
        for life in (5, 50, options.buffers // 5):
            size, lower_bound, parsing, planning = plan(random_problem(options.buffers, life))
            gap = (size or 0) / lower_bound - 1
            print(f"| {options.buffers:,} | {life} | {gap:.1%} | {parsing:.1f} | {planning:.1f} |", flush=True)


if __name__ == "__main__":
    main()
