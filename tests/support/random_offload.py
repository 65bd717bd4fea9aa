"""Random graphs, with reshapes, views, loops and branches, for random back ends on random devices."""

import random

from support.accelerators import backend, copies, device, run_both

import ir
from ir import api
from ir.api import nn
from ir.support.plugins import temporary_plugin

KINDS = {nn.Add: 2, nn.Sub: 2, nn.Mul: 2, nn.Maximum: 2, nn.MatMul: 2, nn.Tanh: 1, nn.Relu: 1, nn.Neg: 1}
HEAD = """!t = tensor<4x4xf32>
!flat = tensor<16xf32>
!wide = tensor<8x4xf32>
module attributes {graft.stage = "canonicalize"} {"""


def random_backend(draw, name, kind):
    claims = draw.sample([*KINDS, nn.Reshape, nn.Concat], draw.randint(2, 7))
    declined, handed_back = ({f"v{at}" for at in range(60) if draw.random() < 0.1} for _ in range(2))

    def check(match):
        return api.Miss("not this one") if match.root.label in declined else None

    def review(self, matches):
        return [(match, api.Miss("on second thoughts")) for match in matches if match.root.label in handed_back]

    pairs = [api.pattern(f"pair{at}", *draw.choices(list(KINDS), k=2), check=check) for at in range(6)]
    singles = [api.pattern(claim.name, claim, check=check) for claim in claims]
    return backend(name, *pairs, *singles, device=kind, review=review, stepwise=draw.random() < 0.5)


class Writer:
    def __init__(self, draw):
        self.draw, self.count = draw, 0
        self.lines = [
            "%k = nn.constant {value = dense<0.25> : !t} : () -> !t",
            *(f"%c{number} = arith.constant {number} : index" for number in range(3)),
        ]

    def op(self, name, operands, types, result="!t", attributes=""):
        self.count += 1
        text = f"{name} {', '.join(operands)} {attributes} : ({', '.join(types)}) -> {result}"
        self.lines.append(f'%v{self.count} = {text} loc("v{self.count}")')
        return f"%v{self.count}"

    def block(self, values, size, may_nest):
        values = list(values)
        for _ in range(size):
            values.append(self.step(values, may_nest))
        return values

    def step(self, values, may_nest):
        draw = self.draw
        a, b = (draw.choice(values[-4:] if draw.random() < 0.7 else values) for _ in range(2))
        form = draw.choices(("plain", "reshape", "view", "loop", "branch"), (14, 2, 2, may_nest, may_nest))[0]
        if form == "reshape":
            flat = self.op("nn.reshape", [a], ["!t"], "!flat", "{shape = [16]}")
            flat = self.op("nn.neg", [flat], ["!flat"], "!flat") if draw.random() < 0.5 else flat
            return self.op("nn.reshape", [flat], ["!flat"], attributes="{shape = [4, 4]}")
        if form == "view":
            wide = self.op("nn.concat", [a, b], ["!t", "!t"], "!wide", "{axis = 0}")
            place = f"{{shape = [4, 4], byte_offset = {draw.choice((0, 4, 16, 64))}}}"
            view = self.op("mem.view", [wide], ["!wide"], attributes=place)
            return self.op("mem.ensure_zero_offset", [view], ["!t"]) if draw.random() < 0.3 else view
        if form in ("loop", "branch"):
            return self.nested(form, values, a)
        kind = draw.choice(list(KINDS))
        result = self.op(kind.name, [a, b][: KINDS[kind]], ["!t"] * KINDS[kind])
        # Products would soon overflow.
        return self.op("nn.tanh", [result], ["!t"]) if kind is nn.MatMul else result

    def nested(self, form, values, start):
        self.count += 1
        name = f"%v{self.count}"
        if form == "loop":
            heads = [f"{name} = scf.for {name}i = %c0 to %c2 step %c1 iter_args({name}a = {start}) -> (!t) {{"]
            values = [*values, f"{name}a"]
        else:
            self.lines.append(f"{name}c = arith.cmpi {self.draw.choice(('eq', 'ne'))}, %c0, %c1 : index")
            heads = [f"{name} = scf.if {name}c -> (!t) {{", "} else {"]
        for head in heads:
            self.lines.append(head)
            self.lines.append(f"scf.yield {self.block(values, self.draw.randint(0, 4), False)[-1]} : !t")
        self.lines.append("}")
        return name


def random_module(draw):
    writer = Writer(draw)
    values = writer.block(["%x", "%y", "%k"], draw.randint(4, 20), may_nest=draw.random() < 0.5)
    returned = [values[-1], *draw.choices(values, k=draw.randint(0, 4))]
    types = ", ".join(["!t"] * len(returned))
    head, end = f"func.func @main(%x: !t, %y: !t) -> ({types}) {{", f"return {', '.join(returned)} : {types}"
    return ir.parse("\n".join([HEAD, head, *writer.lines, end, "}}"]))


def check_seed(seed):
    draw = random.Random(seed)
    first = device("one", pointer_arithmetic=draw.random() < 0.5, alignment=draw.choice((4, 16, 128)))
    second = draw.choice((first, None, device("two"), device("two", own_memory=False)))
    with temporary_plugin(random_backend(draw, "one", first), random_backend(draw, "two", second)):
        report = run_both(random_module(draw), draw.choice(("one,two", "two,one", "one:0,one:1,two"))).report
    assert len(set(copies(report))) == len(copies(report)), "a value is copied twice to one place"
    assert all(op["declined"] for op in report["ops"] if op["backend"] == "llvm")
