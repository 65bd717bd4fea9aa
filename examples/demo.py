"""Reads a word from a noisy picture, partly on the simulated NPU, and shows where each op ran and why."""

import argparse
import importlib.util
import string
import sys
from pathlib import Path

import numpy as np

import ir

HERE = Path(__file__).parent
MODEL = HERE / "letters.mlir"
ALPHABET = " " + string.ascii_uppercase
CELLS, CELL_HEIGHT, CELL_WIDTH = 13, 11, 6
NOISE = 0.12


def photograph(text, font):
    """The text, with each letter a little out of place, and noise on every pixel."""
    random = np.random.default_rng(0)
    picture = random.normal(0, NOISE, (CELL_HEIGHT, CELLS * CELL_WIDTH)).astype(np.float32)
    for cell, letter in enumerate(text):
        top, left = random.integers(1, 4), cell * CELL_WIDTH
        picture[top : top + 7, left : left + 5] += font[ALPHABET.index(letter), 0]
    return picture


def show(picture):
    for row in np.digitize(picture, [0.12, 0.25, 0.5, 0.85]):
        print("  " + "".join(" .:%#"[shade] for shade in row).rstrip())


def show_placement(report):
    for op in report["ops"]:
        reasons = "; ".join(f"{each['backend']} declined: {each['reason']}" for each in op["declined"])
        print(f"  {op['name']:<12}{op['op']:<14}{op['device']:<7}{reasons}".rstrip())
    print("\nCopies on each run:")
    for copy in report["copies"]:
        print(f"  {copy['value']:<12}{copy['from']} -> {copy['to']}, {copy['bytes']:,} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="HELLO GRAFT", type=str.upper, help="letters and spaces")
    text = parser.parse_args().text.rstrip()
    if len(text) > CELLS or not set(text) <= set(ALPHABET):
        parser.error(f"the text must be at most {CELLS} letters from A to Z and spaces")

    # Once examples/npu is installed, Graft finds it by its entry point.
    plugins = [] if importlib.util.find_spec("graft_npu") else [HERE / "npu" / "graft_npu" / "backend.py"]
    model = ir.compile(MODEL, target="npu,llvm", plugins=plugins)
    font = model.run({"picture": np.zeros((1, 1, CELL_HEIGHT, CELLS * CELL_WIDTH), np.float32)})["font"]
    picture = photograph(text, font)
    letters, redrawn, _ = model(picture[None, None])
    answer = "".join(ALPHABET[number] for number in letters.flat).rstrip()

    print(f"The input to {MODEL.name}:")
    show(picture)
    print("\nWhat the model sees in it:")
    show(np.hstack(np.pad(redrawn.reshape(CELLS, 7, 5), [(0, 0), (0, 0), (0, 1)])))
    print("\nWhere each op ran, with the target npu,llvm:")
    show_placement(model.report)
    print(f"\nIt reads: {answer}")
    return 0 if answer == text else f"error: the picture says {text}"


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ir.Error as failure:
        sys.exit(f"error: {failure}")
