"""The `partition` pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ir.analysis.dataflow import record_dataflow
from ir.analysis.report import Placement, current_placements, record_placements
from ir.analysis.rooms import Rooms
from ir.core.kernel import Movement
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op
from ir.core.symbols import SymbolTable
from ir.core.types import TensorType
from ir.dialects import dev, func, nn
from ir.passes.canonicalize.folding import fold_for_devices
from ir.passes.inline import inline_calls
from ir.passes.partition.offering import Candidate, Offering
from ir.passes.partition.outlining import declare_devices, outline
from ir.passes.partition.preferences import Preferences
from ir.passes.partition.widening import Widening
from ir.passes.quantize.calibration import Calibration
from ir.rewrite.passes import PASSES, Pass, count
from ir.rewrite.rules import apply_rules, erase_dead
from ir.support.errors import Error, UnsupportedAtAnySize
from ir.target.backend import ONNXRUNTIME
from ir.target.instances import Engine, engines_of
from ir.target.parsing import parse_target
from ir.target.target import Entry, Rules, set_target, target_of


@dataclass(frozen=True)
class Partition(Pass):
    """Offer ops to each back end in the target's order, and move what it claims into region functions.

    Ops are first rewritten as the back end asks, by `prepare`, `precision` and layouts. What it declines is put back.
    Regions are as large as they can be without a cycle. The reason for every decision is kept for the report.
    If the target has back ends, calls that pass tensors are inlined first, and the result is canonicalised.
    """

    name = "partition"

    target: str | None = field(
        default=None, metadata={"help": "A comma list of back ends, a tag or a JSON file; by default the module's"}
    )
    pin: tuple[str, ...] = field(
        default=(), metadata={"help": "OPS=WHERE: a node, a kind of op or a glob, and its back end or device"}
    )
    exclude: tuple[str, ...] = field(default=(), metadata={"help": "Nodes, kinds of op or globs that stay on the host"})
    fallback: bool = field(default=True, metadata={"help": "Whether the host may take what every back end declines"})

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        if target_of(module).entries:
            return "its target has back ends that have not been offered any op"
        if found := next((op for op in module.walk() if isinstance(op, nn.Statistics | nn.Foreign)), None):
            return f"it has {found.name} ops"
        has_pins = any(isinstance(op, dev.Pin) for function in func.host_functions(module) for op in function.walk())
        return "it has dev.pin ops" if has_pins else None

    def _rules(self) -> Rules:
        pins = [pin.rpartition("=") for pin in self.pin]
        for selector, equals, to in pins:
            if not (selector and to):
                raise Error(f"a pin is written OPS=WHERE, as in conv_3=npu, not '{selector}{equals}{to}'")
        return Rules({selector: to for selector, _, to in pins}, self.exclude, self.fallback)

    def run(self, module: ModuleOp) -> None:
        chosen = target_of(module) if self.target is None else parse_target(self.target)
        set_target(module, replace(chosen, rules=chosen.rules.merged(self._rules())))
        target = target_of(module)
        engines = engines_of(target)
        calibration = Calibration.take(module)
        last_resort = [Engine.of(Entry(ONNXRUNTIME))] if target.has_onnxruntime else []
        foreign = [op for function in func.host_functions(module) for op in function.find_all(nn.Foreign)]
        if foreign and not last_resort:
            raise _stranded(foreign[0], target.advice_on_onnxruntime())
        has_offers = bool(engines or foreign)
        if has_offers:
            _inline_graphs(module)
        functions = func.host_functions(module)
        if engines:
            apply_rules([op for function in functions for op in function.find_all(Movement)][::-1], [fold_for_devices])
        if has_offers:
            # A region with no result could not be called.
            erase_dead([op for function in functions for op in function.walk() if op.results])
        widening = Widening(functions, engines)
        engines += last_resort
        free = {placement.op: placement for placement in current_placements(module) if placement.region is None}
        pins = [pin for function in functions for pin in function.find_all(dev.Pin)]
        preferences = Preferences(target.rules, engines, list(free), pins)
        for pin in pins:
            pin.replace_with(pin.x)

        blocks = dict.fromkeys(op.parent for op in free if op.parent and has_offers)
        machine, rooms = target.host.machine, Rooms(module)
        offerings = {
            block: Offering(block, engines, preferences, free, machine, rooms, calibration) for block in blocks
        }
        candidates = [candidate for offering in offerings.values() for candidate in offering.candidates]
        taken = {op for candidate in candidates for op in candidate.ops}
        glue = {op for offering in offerings.values() for op in offering.glue}
        widening.undo(taken)
        placements = [free.get(placement.op, placement) for placement in current_placements(module)]
        for op, placement in free.items():
            if op.parent and op not in taken and op not in glue:
                if isinstance(op, nn.Foreign):
                    raise _stranded(op, "no pin or exclusion may keep it from there")
                preferences.check_host(op, placement.declined)

        record_dataflow(module, [placement.op for placement in placements])
        declare_devices(module, engines, {candidate.engine.instance for candidate in candidates})
        symbols, numbers = SymbolTable(module), Counter[str]()
        for block, offering in offerings.items():
            if offering.candidates:
                _apply(module, block, offering.schedule(), free, symbols, numbers)
        record_placements(module, placements)
        count("regions", len(candidates))
        count("offloaded ops", len(taken))


def _stranded(op: nn.Foreign, advice: str | None) -> UnsupportedAtAnySize:
    fault = f"{op.op_type} runs only on '{ONNXRUNTIME}', under the JIT"
    return UnsupportedAtAnySize(": ".join(filter(None, [op.location.describe(), fault, advice])))


def _inline_graphs(module: ModuleOp) -> None:
    """A call would hide constants from the back ends, cut their regions, and bring values back to the host."""

    def passes_tensors(call: func.Call) -> bool:
        return any(isinstance(value.type, TensorType) for value in (*call.operands, *call.results))

    calls = [call for call in module.find_all(func.Call) if passes_tensors(call) and not call.function.is_declaration]
    if calls:
        inline_calls(module, passes_tensors)
    if any(call.parent is None for call in calls):
        PASSES.get("canonicalize")().run(module)


def _apply(
    module: ModuleOp,
    block: Block,
    schedule: Sequence[Op | Candidate],
    placements: Mapping[Op, Placement],
    symbols: SymbolTable,
    numbers: Counter[str],
) -> None:
    for item in schedule:
        if isinstance(item, Candidate):
            kind, ops = item.engine.entry.kind, item.ops
            function, call = outline(item, symbols.fresh_name(f"{kind}_region{numbers[kind]}"), block.terminator)
            numbers[kind] += 1
            module.block.append(function)
            for op in filter(placements.__contains__, ops):
                placements[op].backend, placements[op].device, placements[op].region = kind, call.device, call.callee
        elif item.parent is block:  # A constant may have moved into regions.
            block.insert(item.detach(), block.terminator)
