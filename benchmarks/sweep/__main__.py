"""Times models of one node beside ONNX Runtime, and compares their results. Exits with 1 if any is wrong."""

from __future__ import annotations

import argparse
import math
import re
import statistics
import sys
import tempfile
from pathlib import Path

import onnxruntime

from benchmarks.sweep import FAMILIES
from benchmarks.sweep.measuring import CALL_SECONDS, LIMIT, Outcome, measure


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help=f"an op, or a family: {', '.join(FAMILIES)}")
    parser.add_argument("--match", default="", metavar="REGEX", help="only cases whose description has it")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--target", help="such as x86-64-v3")
    parser.add_argument("--scale", type=int, default=1, help="multiplies one extent of each case; try 10")
    parser.add_argument("--seconds", type=float, default=0.02, help="for each run time; 0 only compiles and checks")
    parser.add_argument("--losers", action="store_true", help=f"print only cases that are wrong or over {LIMIT}x")
    return parser.parse_args()


def summary(family: str, outcomes: list[Outcome]) -> str:
    ratios = [each.ratio for each in outcomes if not math.isnan(each.ratio)] or [math.nan]
    losing, wrong = sum(each.loses for each in outcomes), sum(bool(each.fault) for each in outcomes)
    return f"| {family} | {len(outcomes)} | {statistics.geometric_mean(ratios):.2f} | {losing} | {wrong} |"


def main() -> None:
    options = parse_options()
    onnxruntime.set_default_logger_severity(4)
    chosen = [
        (family, case)
        for family, cases in FAMILIES.items()
        for case in cases(options.scale)
        if not options.ops or {family, case.op.rpartition(".")[2]} & set(options.ops)
        if re.search(options.match, str(case))
    ]
    if not chosen:
        sys.exit("no case matches")
    outcomes: dict[str, list[Outcome]] = {}
    print("| Case | Graft, us | ONNX Runtime, us | Ratio | Note |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        for family, case in chosen:
            found = measure(case, Path(folder), options.threads, options.seconds, options.target)
            outcomes.setdefault(family, []).append(found)
            if found.loses or found.fault or not options.losers:
                note = found.fault or ("loses" if found.loses else "bound by the call" * (found.ours < CALL_SECONDS))
                figures = f"{1e6 * found.ours:.0f} | {1e6 * found.theirs:.0f} | {found.ratio:.2f}".replace("nan", "-")
                print(f"| {case} | {figures} | {note} |", flush=True)
    print(f"\n| Family | Cases | Geometric mean of the ratios | Over {LIMIT} | Wrong |\n|---|--:|--:|--:|--:|")
    for family, found_in_family in outcomes.items():
        print(summary(family, found_in_family))
    sys.exit(any(each.fault for found_in_family in outcomes.values() for each in found_in_family))


if __name__ == "__main__":
    main()
