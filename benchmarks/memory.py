"""Each model's memory at batch 1 on one thread, its distance from the lower bound, and the time to plan it."""

from __future__ import annotations

import argparse
import time

from benchmarks.models import model_inputs, model_path
from ir.analysis.html.chart import peak_step
from ir.analysis.report import report_of
from ir.driver.lowering import lower, module_of
from ir.driver.options import Options
from ir.passes.bufferize import Bufferize
from ir.passes.plan_memory import PlanMemory
from ir.support.collector import collection_paused

MIB = 1 << 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "resnet50", "mobilenetv2", "minilm"])
    parser.add_argument("--peak", action="store_true", help="also list the buffers that are live at the peak")
    options = parser.parse_args()
    print("| Model | MiB | Above the lower bound | Buffers | `bufferize`, CPU s | `plan-memory`, CPU s |")
    print("|---|---|---|---|---|---|")
    for name in options.models:
        shapes = {port: array.shape for port, array in model_inputs(name).items()}
        module = lower(module_of(model_path(name), shapes), Options(threads=1), until="legalize")
        seconds = []
        for step in (Bufferize(), PlanMemory()):
            with collection_paused():
                start = time.process_time()
                step.run(module)
                seconds.append(time.process_time() - start)
        report = report_of(module)
        (pool,) = report["pools"]
        print(
            f"| {name} | {(pool['bytes'] + report['thread_scratch_bytes']) / MIB:.2f} "
            f"| {pool['bytes'] / pool['lower_bound'] - 1:.1%} | {len(pool['buffers'])} "
            f"| {seconds[0]:.2f} | {seconds[1]:.2f} |"
        )
        if options.peak:
            peak = peak_step(pool["buffers"])
            for buffer in pool["buffers"]:
                if buffer["first"] <= peak <= buffer["last"]:
                    print(f"    {buffer['bytes'] / MIB:.2f} MiB  {buffer['name']}  {buffer['reason']}")


if __name__ == "__main__":
    main()
