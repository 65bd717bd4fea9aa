"""Times `ir-lsp`'s answers as an editor sees them: `python -m benchmarks.editor`. Needs the extra `lsp`."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator

from benchmarks.text import chain
from tests.support.language_client import Client


def seconds_after_an_edit(client: Client, count: int) -> Iterator[float]:
    """Until the answers to a completion and then a hover, and until the errors."""
    document = client.open(chain(count))
    document.diagnostics()
    middle = count // 2
    line_start = {"line": middle, "character": 0}
    start = time.perf_counter()
    document.change({"range": {"start": line_start, "end": line_start}, "text": "  %new = nn.\n"})
    assert document.ask("completion", middle, 12)["items"]
    yield time.perf_counter() - start
    assert document.ask("hover", count, 3)
    yield time.perf_counter() - start
    assert len(document.diagnostics()) == 1
    yield time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[500, 5_000, 50_000], metavar="OPS")
    counts = parser.parse_args().counts
    print("| Ops | Completion | Hover | Errors |\n|---|---|---|---|")
    with Client() as client:
        for count in counts:
            print(f"| {count:,} |" + "".join(f" {each:.2f} s |" for each in seconds_after_an_edit(client, count)))


if __name__ == "__main__":
    main()
