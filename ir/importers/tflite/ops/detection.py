"""The last step of an SSD detector: decoding its boxes, and suppressing those that overlap."""

from __future__ import annotations

import math

import numpy as np

from ir.core.types import F32, I64
from ir.dialects import nn
from ir.importers.tflite.node import BYTES, FLOAT, Converters, Node
from ir.importers.tflite.quantization import dequantized
from ir.importers.tflite.stored import Damaged
from ir.importers.vocabulary.tensor import Tensor, concat

converts = Converters()

_DETECTIONS_PER_CLASS = 100


def _floats(node: Node, position: int, rank: int) -> Tensor:
    return dequantized(node.input(position, rank), node.stored(position))


def _corners(node: Node) -> Tensor:
    """Each box's low y and x, then its high ones. The model gives a centre and a size, relative to an anchor's."""
    scales = np.array([node.option(f"{part}_scale") for part in "yxhw"])
    encoded, anchors = _floats(node, 0, 3).squeeze(0).slice(1, 0, 4) / scales, _floats(node, 2, 2)
    centres = encoded.slice(1, 0, 2) * anchors.slice(1, 2, 2) + anchors.slice(1, 0, 2)
    halves = encoded.slice(1, 2, 2).apply(nn.Exp) * anchors.slice(1, 2, 2) * 0.5
    return concat([centres - halves, centres + halves], 1)


def _suppressed(node: Node, boxes: Tensor, scores: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Flat positions in `scores`, which has a row for each class, and whether each is one that was taken."""
    emit = node.emit
    floor = np.nextafter(np.float32(node.option("nms_score_threshold")), -np.inf)
    limits = emit.constant(most, I64), emit.constant(node.option("nms_iou_threshold"), F32), emit.constant(floor, F32)
    operands = (x.value for x in (boxes.unsqueeze(0), scores.unsqueeze(0), *limits))
    positions, count = emit.tensors(emit.build.op(nn.NonMaxSuppression, *operands, most=most).results)
    return positions, emit.iota(positions.count) < count


def _rows(x: Tensor, positions: Tensor) -> Tensor:
    return x.apply(nn.Gather, positions, clamps=True)


@converts("TFLite_Detection_PostProcess", types=FLOAT + BYTES)
def detection_postprocess(node: Node) -> list[Tensor]:
    """A custom op, with fast or regular suppression. The rows after the last detection are zeros."""
    classes, most, each = map(node.option, ("num_classes", "max_detections", "max_classes_per_detection"))
    boxes, scores = _corners(node), _floats(node, 1, 3).squeeze(0)
    if min(classes, most, each) < 1 or scores.shape[1] - classes not in (0, 1):
        raise Damaged(f"it cannot find {most} boxes of {each} among {classes} classes in scores {list(scores.shape)}")
    # The first class may be the background.
    scores, anchors = scores.slice(1, scores.shape[1] - classes, classes), boxes.shape[0]
    if is_regular := node.option("use_regular_nms", False):
        by_class = scores.transpose(1, 0)
        per_class = min(node.option("detections_per_class", _DETECTIONS_PER_CLASS), most)
        positions, is_found = _suppressed(node, boxes, by_class, per_class)
        values = _rows(by_class.flattened(), positions).where(is_found, -math.inf)
        best = values.apply(nn.TopK, count=min(most, values.count))
        positions, is_found, values = (_rows(x, best) for x in (positions, is_found, values))
        picks, labels = positions.apply(nn.Rem, anchors), (positions / anchors).unsqueeze(1)
        values = values.unsqueeze(1)
    else:
        picks, is_found = _suppressed(node, boxes, scores.reduce("max", [1]).transpose(1, 0), most)
        labels = _rows(scores, picks).apply(nn.TopK, count=min(each, classes))
        values = _rows(scores.flattened(), picks.unsqueeze(1) * classes + labels)

    def listed(x: Tensor) -> Tensor:
        """`x` has a row for each box and a column for each of its classes."""
        x = x.where(is_found.along(0, x.rank), 0)
        width, rest = 1 if is_regular else each, [0] * (x.rank - 2)
        x = x.pad([0, 0, *rest], [0, width - x.shape[1], *rest]).flattened(0, 2)
        return x.pad([0, *rest], [most * each - x.shape[0], *rest]).unsqueeze(0)

    corners = _rows(boxes, picks).unsqueeze(1).broadcast(*labels.shape, 4)
    return [listed(corners), listed(labels.cast(F32)), listed(values), is_found.cast(F32).reduce("add", [0])]
