"""Compiled models in the on-disk cache.

An entry holds a model's code and names its weights. Each large weight has an entry of its own, so that versions for
other shapes share it. Offloaded models are left out: their code depends on drivers, headers and libraries.
"""

from __future__ import annotations

import json
from itertools import accumulate, pairwise
from typing import Any

import llvmlite

from ir.driver.files import ONNX, ModelFile, Origin
from ir.driver.options import Options
from ir.runtime.jit import cpu_description
from ir.runtime.program import Program
from ir.runtime.weights import Blob, make_room, resident, settle
from ir.support import cache
from ir.support.interface import Interface
from ir.support.lazy import Array

_LARGE_BYTES = 2**18


def key_for(origin: Origin | None, options: Options) -> str | None:
    """None where the cache must not be used."""
    if origin is None or options.save_stages is not None:
        return None
    target = options.target
    if target not in (None, "llvm"):
        from ir.target.parsing import parse_target

        parsed = parse_target(target)
        if parsed.entries:
            return None
        target = parsed.to_json()
    choices = (
        target,
        options.threads,
        options.default_threads,
        options.pool_list,
        options.entry,
        options.shares_weights,
    )
    return cache.digest(repr((origin.key, choices, cpu_description(), llvmlite.__version__, cache.compiler_digest())))


def _by_entry(blobs: list[Blob]) -> dict[str, list[Blob]]:
    """The small ones go together."""
    small = [blob for blob in blobs if blob.size < _LARGE_BYTES]
    groups = [small, *([blob] for blob in blobs if blob.size >= _LARGE_BYTES)]
    return {cache.digest(repr(group)): group for group in groups if group}


def store(key: str, origin: Origin, program: Program, report: dict[str, Any]) -> None:
    if program.offloaded is not None:
        return
    blobs = list(program.data)
    entries: dict[str, list[cache.Data]] = {
        name: [program.data[blob].data for blob in group] for name, group in _by_entry(blobs).items()
    }
    header = {
        "side_files": origin.side_files,
        "interface": program.interface.to_record(),
        "object_sizes": list(map(len, program.objects)),
        "features": program.features,
        "imports": program.imports,
        "weights": program.weights,
        "blobs": blobs,
        "report": report,
    }
    # What is there already is kept, since equal keys mean equal weights; `fetch` discards what is damaged.
    fits = sum(blob.size for blob in blobs) < cache.capacity()
    if fits and all(cache.touch(name) or cache.write(name, parts) for name, parts in entries.items()):
        cache.write(key, [json.dumps(header).encode(), b"\n", *program.objects])
    cache.trim()


def _fetch_weights(blobs: list[Blob]) -> dict[Blob, Array] | None:
    loaded, entries = resident(blobs), _by_entry(blobs)
    needed = {blob for group in entries.values() if not all(map(loaded.__contains__, group)) for blob in group}
    rooms, is_whole = make_room([blob for blob in blobs if blob in needed]), True
    for key, group in entries.items():
        if group[0] not in needed:
            cache.touch(key)
        elif not cache.fetch_into(key, [rooms[blob].data for blob in group]):
            cache.discard(key)
            is_whole = False
    return settle({blob: (rooms if blob in needed else loaded)[blob] for blob in blobs}) if is_whole else None


def fetch(key: str, origin: Origin) -> tuple[Program, dict[str, Any]] | None:
    entry = cache.fetch(key)
    if entry is None:
        return None
    text, _, code = entry.partition(b"\n")
    header = json.loads(text)
    known = origin.side_files or {name: cache.file_digest(origin.folder / name) for name in header["side_files"]}
    if known != header["side_files"]:
        return None
    data = _fetch_weights([Blob(*blob) for blob in header["blobs"]])
    if data is None:
        return None
    weights = {name: Blob(*blob) for name, blob in header["weights"].items()}
    interface = Interface.from_record(header["interface"])
    objects = tuple(bytes(code[start:end]) for start, end in pairwise(accumulate(header["object_sizes"], initial=0)))
    program = Program(interface, objects, tuple(header["features"]), tuple(header["imports"]), weights, data)
    return program, header["report"]


def open_inputs(file: ModelFile) -> list[str] | None:
    """`ModelFile.open_inputs`, remembered."""
    origin = file.origin({}) if file.format == ONNX else None
    if origin is None:
        return file.open_inputs()
    key = cache.digest(f"open inputs of {origin.key} {cache.compiler_digest()}")
    if (entry := cache.fetch(key)) is None:
        entry = bytearray(json.dumps(file.open_inputs()).encode())
        cache.store(key, [entry])
    names: list[str] | None = json.loads(entry)
    return names
