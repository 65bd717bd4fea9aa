"""Compiled models in the on-disk cache.

An entry holds a model's code and names its weights, which have an entry of their own so that versions for other
shapes share it. Offloaded models are left out: their code depends on drivers, headers and libraries.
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
from ir.runtime.weights import Blob, make_room, resident, share
from ir.support import cache
from ir.support.interface import Interface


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
    choices = (target, options.threads, options.default_threads, options.pool_list, options.entry)
    return cache.digest(repr((origin.key, choices, cpu_description(), llvmlite.__version__, cache.compiler_digest())))


def _weights_key(blobs: list[Blob]) -> str:
    return cache.digest(repr(blobs))


def store(key: str, origin: Origin, program: Program, report: dict[str, Any]) -> None:
    if program.offloaded is not None:
        return
    blobs = list(program.data)
    if blobs and not cache.touch(_weights_key(blobs)):
        cache.store(_weights_key(blobs), [data.data for data in program.data.values()])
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
    cache.store(key, [json.dumps(header).encode(), b"\n", *program.objects])


def fetch(key: str, origin: Origin) -> tuple[Program, dict[str, Any]] | None:
    entry = cache.fetch(key)
    if entry is None:
        return None
    text, _, code = entry.partition(b"\n")
    header = json.loads(text)
    known = origin.side_files or {name: cache.file_digest(origin.folder / name) for name in header["side_files"]}
    if known != header["side_files"]:
        return None
    blobs = [Blob(*blob) for blob in header["blobs"]]
    data = resident(blobs)
    if len(data) < len(blobs):
        read = make_room(blobs)
        if not cache.fetch_into(_weights_key(blobs), [room.data for room in read.values()]):
            cache.discard(_weights_key(blobs))
            return None
        data = share(read)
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
