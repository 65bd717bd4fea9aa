"""Which buffers each value may be a part of, and what each op does to them, through calls too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ir.analysis.externs import FunctionSummary, declared_summary, worst_summary
from ir.core.facts import Access
from ir.core.module import ModuleOp
from ir.core.operation import Effect, Op, Value
from ir.core.types import FloatType, IndexType, IntegerType, MemRefType, VectorType
from ir.dialects import func, mem, rt
from ir.support.graphs import reachable

_PLAIN_DATA = (FloatType, IntegerType, IndexType, VectorType)


def holds_memory(value: Value) -> bool:
    """Whether the value may refer to memory: a memref, a tensor, a pointer or a type that Graft doesn't know."""
    return not isinstance(value.type, _PLAIN_DATA)


def graph_functions(module: ModuleOp) -> list[func.Func]:
    """The host's functions, but for kernels: those see only the memory that their launch gives them."""
    kernels: set[str] = set()
    found = []
    for function in sorted(func.host_functions(module), key=lambda function: not function.is_public):
        if function.sym_name not in kernels and rt.KERNEL not in function.attributes:
            found.append(function)
            kernels.update(getattr(op, "callee", "") for op in function.find_all(mem.Producer))
    return [function for function in found if function.sym_name not in kernels]


class Facts:
    """The effects and aliases of ops on memory. A call has those of the function that it calls."""

    def __init__(self) -> None:
        self._summaries: dict[func.Func, FunctionSummary] = {}

    def effects(self, op: Op) -> list[Effect]:
        if isinstance(op, func.Call):
            effects = list(map(Effect, op.operands, self.summary(op.function).accesses))
        else:
            effects = op.effects()
        return [effect for effect in effects if effect.access and holds_memory(effect.value)]

    def aliases(self, op: Op) -> list[tuple[Value, Value]]:
        if isinstance(op, func.Call):
            returns = zip(op.results, self.summary(op.function).returns, strict=True)
            pairs = [(result, op.operands[position]) for result, positions in returns for position in positions]
        else:
            pairs = op.aliases()
        return [pair for pair in pairs if holds_memory(pair[0]) and holds_memory(pair[1])]

    def alignments(self, op: Op) -> Iterator[tuple[Value, int]]:
        """Values whose buffers the op needs to start at a multiple of something."""
        match op:
            case func.Call():
                yield from zip(op.operands, self.summary(op.function).alignments, strict=True)
            case mem.Producer() if alignment := op.buffer_alignment():
                yield from ((operand, alignment) for operand in op.operands)
            case mem.EnsureZeroOffset():
                yield op.rebased, op.granularity() or op.alignment or 1
        for result in op.results:
            if isinstance(result.type, MemRefType) and isinstance(result.type.element, _PLAIN_DATA):
                yield result, 1 << (result.type.element.byte_size - 1).bit_length()

    def summary(self, function: func.Func) -> FunctionSummary:
        if function not in self._summaries:
            if function.is_declaration:
                self._summaries[function] = declared_summary(function)
            else:
                # What a recursive call sees.
                self._summaries[function] = worst_summary(function)
                self._summaries[function] = self._observe(function)
        return self._summaries[function]

    def _observe(self, function: func.Func) -> FunctionSummary:
        aliases, arguments = Aliases(function, self), function.block.arguments
        accesses: defaultdict[Value, Access] = defaultdict(lambda: Access.NONE)
        returns: list[set[int]] = [set() for _ in function.function_type.results]
        for op in aliases.ops:
            if isinstance(op, func.Return):
                for positions, value in zip(returns, op.operands, strict=True):
                    positions.update(root.index for root in aliases.roots(value) if root.owner is function.block)
                continue
            for value, access in aliases.effects[op]:
                for root in aliases.roots(value):
                    accesses[root] |= access
        alignments = aliases.needed_alignments()
        return FunctionSummary(
            tuple(accesses[argument] for argument in arguments),
            tuple(tuple(sorted(positions)) for positions in returns),
            tuple(alignments.get(argument, 1) for argument in arguments),
        )


class Aliases:
    """The roots of each value inside an op: the allocations, arguments and globals that it may be a part of."""

    def __init__(self, outer: Op, facts: Facts) -> None:
        self.facts = facts
        self.ops = list(outer.walk())[1:]
        self.effects = {op: facts.effects(op) if op.operands else [] for op in self.ops}
        self.flows: defaultdict[Value, list[Value]] = defaultdict(list)
        """From each value to those that may be its aliases."""
        self._roots: dict[Value, dict[Value, None]] = {}
        for op in self.ops:
            for value, source in facts.aliases(op) if op.operands or op.regions else ():
                self.flows[source].append(value)
                self._roots[value] = {}
            if isinstance(op, func.Call):
                # Beside an argument, a callee may return memory of its own.
                self._roots.update((result, {result: None}) for result in op.results if result in self._roots)
        for root in [value for value in self.flows if value in self._roots.get(value, (value,))]:
            for value in reachable(self.flows[root], lambda source: self.flows.get(source, ())):
                self._roots[value][root] = None

    def roots(self, value: Value) -> tuple[Value, ...]:
        found = self._roots.get(value)
        return (value,) if found is None else tuple(found)

    def needed_alignments(self) -> dict[Value, int]:
        """What the start of each root must be a multiple of, for every view of it and every op on it."""
        needs: dict[Value, int] = {}
        for op in self.ops:
            for value, alignment in self.facts.alignments(op):
                for root in self.roots(value):
                    needs[root] = max(needs.get(root, 1), alignment)
        return needs


def unawaited_operands(op: Op) -> list[Value]:
    """The buffers that a device may use after `op`, out of order with whoever else uses them, until a wait."""
    queue = op.queue() if isinstance(op, mem.Producer) else None
    return [operand for operand in op.operands if operand.device != queue] if queue else []
