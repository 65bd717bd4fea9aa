"""Every ONNX op, over the ranks, axes, modes, element types and sizes that models use, beside ONNX Runtime."""

from benchmarks.sweep import elementwise, images, movements, products, reductions, transformers
from benchmarks.sweep.case import Case

FAMILIES = {
    module.__name__.rpartition(".")[2]: module.cases
    for module in (elementwise, reductions, movements, images, products, transformers)
}
"""Each gives the same cases at any scale, with one extent of each multiplied by it."""

_REASONS = {
    "it is gone after import": """
        Constant Shape Size EyeLike BlackmanWindow HammingWindow HannWindow OptionalGetElement OptionalHasElement
        SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength""",
    "it is imported as a Concat or a Split": "ConcatFromSequence SplitToSequence",
    "ONNX Runtime lacks it, and it is expanded into ops that have cases": """
        FlexAttention GroupedMatMul LinearAttention Pack Unpack""",
    "it is the standard op under another name": "com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear",
    "it is imported as its float form, between ops that have cases": """
        com.microsoft.QAttention com.microsoft.QEmbedLayerNormalization com.microsoft.DynamicQuantizeLSTM""",
}
WITHOUT_A_CASE = {op: reason for reason, ops in _REASONS.items() for op in ops.split()}


def all_cases(scale: int = 1) -> list[Case]:
    return [case for family in FAMILIES.values() for case in family(scale)]
