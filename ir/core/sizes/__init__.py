"""Sizes that are known only at run time: expressions of named dimensions, and conditions on them."""

from ir.core.sizes.algebra import (
    Condition,
    Size,
    UnknownSize,
    certainly,
    equal,
    exact_quotient,
    maximum,
    minimum,
    named,
    names_in,
    possibly,
    substitute,
    value_range,
)
from ir.core.sizes.dimensions import Dimension, bind_names, explain_failure, typical_value
from ir.core.sizes.facts import UNBOUNDED, SizeFacts
from ir.core.sizes.reading import parse_condition, parse_size

__all__ = [
    "UNBOUNDED",
    "Condition",
    "Dimension",
    "Size",
    "SizeFacts",
    "UnknownSize",
    "bind_names",
    "certainly",
    "equal",
    "exact_quotient",
    "explain_failure",
    "maximum",
    "minimum",
    "named",
    "names_in",
    "parse_condition",
    "parse_size",
    "possibly",
    "substitute",
    "typical_value",
    "value_range",
]
