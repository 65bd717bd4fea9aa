"""Compiled models in the on-disk cache.

An entry holds a model's code and names its weights. Each large weight has an entry of its own, so that versions for
other shapes share it. Offloaded models are left out: their code depends on drivers, headers and libraries.
"""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ir.driver.dims import Declared
from ir.driver.files import ImportedFile
from ir.driver.options import Options
from ir.driver.source import Shapes, Source
from ir.runtime.image import ModelImage
from ir.runtime.weights import Blob, make_room, resident, settle
from ir.support import cache, processor
from ir.support.interface import Dim, Interface, Tensor, from_records
from ir.support.lazy import Array

_LARGE_BYTES = 2**18


class Build(NamedTuple):
    image: ModelImage
    report: dict[str, Any]


class OpenInputs(NamedTuple):
    """What a model comes to that must be compiled for each set of shapes."""

    declared: Declared
    reason: str = ""
    """Why it could not be compiled for them all, if that was tried."""

    @property
    def input_names(self) -> list[str]:
        return [port.name for port in self.declared.inputs]


def _key(source: Source, shapes: Shapes | None, options: Options) -> str | None:
    """None where the cache must not be used."""
    import llvmlite

    content = source.key()
    if content is None or not cache.capacity() or options.save_stages is not None or options.offloads():
        return None
    target = "llvm" if options.target == "llvm" else options.target_json()
    choices = replace(options, target=target, pools=options.pool_list), shapes and sorted(shapes.items(), key=str)
    return cache.digest(
        repr((content, source.carry, choices, processor.detect(), llvmlite.__version__, cache.compiler_digest()))
    )


def _by_entry(blobs: list[Blob]) -> dict[str, list[Blob]]:
    """The small ones go together."""
    small = [blob for blob in blobs if blob.size < _LARGE_BYTES]
    groups = [small, *([blob] for blob in blobs if blob.size >= _LARGE_BYTES)]
    return {cache.digest(repr(group)): group for group in groups if group}


def store(source: Source, shapes: Shapes | None, options: Options, found: Build | OpenInputs) -> None:
    # Asked again: reading a text may have loaded the plug-ins that its meaning depends on.
    if (key := _key(source, shapes, options)) is None:
        return
    header: dict[str, Any] = {"side_files": source.side_files()}
    if isinstance(found, OpenInputs):
        # An open text must be parsed in any case, to get hold of its weights.
        if isinstance(source, ImportedFile):
            header |= {"declared": [list(map(asdict, part)) for part in found.declared[:3]], "reason": found.reason}
            cache.write(key, [json.dumps(header | {"carried": found.declared.carried}).encode()])
    elif found.image.offloaded is None and _store_weights(found.image.data):
        image = found.image
        header |= {
            "interface": image.interface.to_record(),
            "object_sizes": list(map(len, image.objects)),
            "features": image.features,
            "imports": image.imports,
            "weights": image.weights,
            "blobs": list(image.data),
            "report": found.report,
        }
        cache.write(key, [json.dumps(header).encode(), b"\n", *image.objects])
    cache.trim()


def _store_weights(data: dict[Blob, Array]) -> bool:
    """What is there already is kept, since equal keys mean equal weights; `fetch` discards what is damaged."""
    return sum(blob.size for blob in data) < cache.capacity() and all(
        cache.touch(key) or cache.write(key, [data[blob].data for blob in group])
        for key, group in _by_entry(list(data)).items()
    )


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


def fetch(source: Source, shapes: Shapes | None, options: Options) -> Build | OpenInputs | None:
    key = _key(source, shapes, options)
    if key is None or (entry := cache.fetch(key)) is None:
        return None
    text, _, code = entry.partition(b"\n")
    header = json.loads(text)
    if not source.has_side_files(header["side_files"]):
        return None
    if "declared" in header:
        inputs, outputs, dims = header["declared"]
        declared = Declared(from_records(Tensor, inputs), from_records(Tensor, outputs), from_records(Dim, dims))
        return OpenInputs(declared._replace(carried=tuple(header["carried"])), header["reason"])
    data = _fetch_weights([Blob(*blob) for blob in header["blobs"]])
    if data is None:
        return None
    weights = {name: Blob(*blob) for name, blob in header["weights"].items()}
    interface = Interface.from_record(header["interface"])
    objects = tuple(bytes(code[start:end]) for start, end in pairwise(accumulate(header["object_sizes"], initial=0)))
    image = ModelImage(interface, objects, tuple(header["features"]), tuple(header["imports"]), weights, data)
    return Build(image, header["report"])
