"""The `canonicalize` pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.dialects import size
from ir.passes.canonicalize import (
    activations,
    arithmetic,
    attention,
    bands,
    blocks,
    folding,
    layout,
    linear,
    pruning,
    quantized,
    rotary,
    sizes,
    tables,
)
from ir.passes.canonicalize.branches import simplify_blocks
from ir.passes.canonicalize.claimed import Claimed
from ir.passes.canonicalize.requirements import record_requirements
from ir.passes.cse import eliminate_common, is_sealed
from ir.rewrite.passes import Pass, count
from ir.rewrite.rules import Rule, apply_rules, erase_dead
from ir.support.collector import collection_paused
from ir.support.errors import Error

_RULES = (
    folding.simplify,
    # Before folding, so that constants are not repeated in memory for the sake of an op on them.
    folding.on_host_only(arithmetic.broadcast_last),
    folding.fold,
    folding.fold_regions,
    *(
        folding.on_host_only(rule)
        for module in (
            sizes,
            arithmetic,
            activations,
            attention,
            bands,
            rotary,
            linear,
            tables,
            quantized,
            blocks,
            pruning,
            layout,
        )
        for rule in vars(module).values()
        if isinstance(rule, Rule) and rule is not arithmetic.broadcast_last
    ),
)
"""They are tried in this order, and those of one module in the order of their definitions."""


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Fold constants, remove dead and repeated ops, and give `nn` graphs the form that back ends expect.

    - Scales, biases and padding fold into convolutions. Reshapes and transposes merge or cancel.
    - Norms, GELU, rotary embeddings and attention become one op each. Attention absorbs the repetition of its keys'
      heads, and a mask that is causal or a window becomes attributes.
    - Quantised products become integer ones, and lose the channels that they multiply only by zero.
    - Between a `dequantize` and a `quantize`, sums, pools and movements become integer ops, and activations become
      tables. These rules, and attention's, hold back where a back end of the target would lose the op by them.
    - An op on constants alone becomes a constant, unless that would exceed both 256 MiB and eight times its operands'
      size. A large constant that only repeats a smaller one stays a broadcast, which kernels read in place.
    - Weights in blocks stay in blocks for a matmul or a gather, and a gather widens only the rows that it picks.
    - A loop on constant tensors is run, if it ends within 10,000 steps.
    - A branch with a known target becomes a `cf.br`. Blocks that always follow each other are joined, and unreachable
      ones removed.
    - What ops need of named sizes becomes `size.require` ops, as early as the names allow. Implied ones are left out.

    A rule may skip a rounding, and with it an overflow or an underflow on the way; it may reorder a sum or a product,
    and change the sign of a zero that a layer gives. So results may differ by rounding, and a quantised value that is
    all but halfway between two steps may move to the other. No rule lets a NaN or an infinity past a `select`, drops
    one that is multiplied by zero, or merges constants that would overflow, underflow or be rounded to half precision.
    The exception is attention, which need not read the keys, values and biases that its masks hide.
    """

    name = "canonicalize"

    max_iterations: int = field(default=10, metadata={"help": "The most sweeps over each function, or -1 for no limit"})
    top_down: bool = field(default=True, metadata={"help": "Start each sweep at the first op instead of the last"})

    def __post_init__(self) -> None:
        if self.max_iterations < 1 and self.max_iterations != -1:
            raise Error(f"option 'max-iterations' of pass '{self.name}' must be positive or -1")

    def run(self, module: ModuleOp) -> None:
        self.run_nested(module)

    def run_nested(self, op: Op) -> None:
        if is_sealed(op):
            return
        sweeps, rules = 0, list(map(Claimed(op).sparing, _RULES))
        with collection_paused():
            simplify_blocks(chain([op], _open_ops(op)))
            record_requirements(op)
            count("dead ops", len(erase_dead(_open_ops(op))))
            eliminate_common(op)
            while sweeps != self.max_iterations:
                sweeps += 1
                ops = [inner for inner in _open_ops(op) if Trait.CONSTANT not in inner.traits]
                rewrites = apply_rules(ops if self.top_down else reversed(ops), rules)
                count("rewrites", rewrites)
                if not rewrites:
                    break
                simplify_blocks(chain([op], _open_ops(op)))
                erase_dead(_open_ops(op))
                eliminate_common(op)
            if any(isinstance(inner, size.Require) for inner in _open_ops(op)):
                record_requirements(op)  # Rules may have added checks.


def _open_ops(root: Op) -> Iterator[Op]:
    """The ops inside `root`, parents first, without the insides of sealed ones."""
    for region in root.regions:
        for block in region.blocks:
            for op in block:
                yield op
                if op.regions and not is_sealed(op):
                    yield from _open_ops(op)
