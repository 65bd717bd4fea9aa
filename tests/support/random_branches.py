"""Functions whose blocks branch at random. They hand round numbers and a payload until their fuel is spent."""

import random

MEMREF, TENSOR, VECTOR = "memref<4xi32>", "tensor<4xi32>", "vector<4xi32>"


def random_branches(seed, payload, name="main", blocks=6):
    """`(i32, payload) -> (i32, payload)`. Blocks stand in any order, and some may be unreachable."""
    return _Writer(random.Random(seed), payload, blocks).function(name)


def _dominators(successors):
    """By removing each block in turn."""

    def reached(without):
        found = [0] * (without != 0)
        for block in found:
            found += {to for to in successors[block] if to != without and to not in found}
        return set(found)

    every = reached(None)
    return {block: [d for d in every if d != block and block in every - reached(d)] for block in range(len(successors))}


class _Writer:
    def __init__(self, rng, payload, count):
        self.rng, self.payload, self.count = rng, payload, count
        later = [range(block + 1, count + 1) for block in range(count)]
        # The first successor is a later block, and is taken once there is no fuel. The last block returns.
        self.successors = [
            [rng.choice(later[block][:2]), *rng.choices(range(1, count + 1), k=rng.choice([0, 1, 1, 1, 3]))]
            if rng.random() < 0.9 or block == 0
            else []
            for block in range(count)
        ] + [[]]
        self.dominators = _dominators(self.successors)
        extra = [rng.choices(["i32", payload], k=rng.randrange(3)) for _ in later]
        self.types = [["i32", payload], *extra]

    def function(self, name):
        first, *others = map(self.block, range(self.count + 1))
        self.rng.shuffle(others)
        return f"""func.func @{name}(%a0_0: i32, %a0_1: {self.payload}) -> (i32, {self.payload}) {{
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  %prime = arith.constant 1000003 : i32
  %c0 = arith.constant 0 : index
  %fuel0 = arith.constant 25 : i32
  %hash0 = arith.addi %a0_0, %one : i32
{first}{"".join(others)}}}
"""

    def pick(self, block, type, made=True):
        """A value of the block, or of one that dominates it."""
        blocks = [block, *self.dominators[block]]
        arguments = [f"%a{b}_{at}" for b in blocks for at, each in enumerate(self.types[b]) if each == type]
        results = [f"%{'n' if type == 'i32' else 'p'}{b}" for b in blocks[not made :]]
        return self.rng.choice(arguments + results or ["%a0_0" if type == "i32" else "%a0_1"])

    def block(self, b):
        arguments = "".join(f", %a{b}_{at}: {type}" for at, type in enumerate(self.types[b]))
        lines = [f"^b{b}(%fuel{b}: i32, %hash{b}: i32{arguments}):"] * (b > 0) + [
            f"%m{b} = arith.muli %hash{b}, %prime : i32",
            f"%s{b} = arith.addi %m{b}, {self.pick(b, 'i32', made=False)} : i32",
            *self.compute(b, self.pick(b, self.payload, made=False)),
            f"%x{b} = arith.shrui %s{b}, %three : i32",
            f"%n{b} = arith.xori %x{b}, %e{b} : i32",
            f"%left{b} = arith.subi %fuel{b}, %one : i32",
            f"%spent{b} = arith.cmpi sle, %fuel{b}, %zero : i32",
            f"%bits{b} = arith.andi %x{b}, %three : i32",
            f"%way{b} = arith.select %spent{b}, %zero, %bits{b} : i32",
            self.terminator(b),
        ]
        return "".join(f"  {line}\n" for line in lines)

    def compute(self, b, source):
        """Defines a payload `%p`, and a number `%e` that depends on `source`."""
        type = self.payload
        if type == MEMREF:
            return [
                f"%p{b} = memref.{self.rng.choice(['alloc', 'alloca'])}() : {type}",
                f"memref.copy {source}, %p{b} : {type} to {type}",
                f"memref.store %s{b}, %p{b}[%c0] : {type}",
                f"%e{b} = memref.load {source}[%c0] : {type}",
            ]
        if type == VECTOR:
            return [
                f"%p{b} = vector.insert %s{b}, {source}[{b % 4}] : i32 into {type}",
                f"%e{b} = vector.reduction <xor>, {source} : {type} into i32",
            ]
        return [
            f"%t{b} = mem.from_scalar %s{b} : (i32) -> tensor<i32>",
            f"%p{b} = nn.add {source}, %t{b} : ({type}, tensor<i32>) -> {type}",
            f"%v{b} = mem.view {source} {{shape = []}} : ({type}) -> tensor<i32>",
            f"%e{b} = mem.to_scalar %v{b} : (tensor<i32>) -> i32",
        ]

    def edge(self, b, to):
        values = [f"%left{b}", f"%n{b}", *(self.pick(b, type) for type in self.types[to])]
        return f"^b{to}({', '.join(values)} : {', '.join(['i32', 'i32', *self.types[to]])})"

    def terminator(self, b):
        edges = [self.edge(b, to) for to in self.successors[b]]
        if not edges:
            return f"return %n{b}, {self.pick(b, self.payload)} : i32, {self.payload}"
        if len(edges) == 1:
            return f"cf.br {edges[0]}"
        if len(edges) == 2:
            predicate, edges = self.rng.choice([("eq", edges), ("ne", edges[::-1])])
            return f"%c{b}_ = arith.cmpi {predicate}, %way{b}, %zero : i32\n  cf.cond_br %c{b}_, {', '.join(edges)}"
        cases = "".join(f", {self.rng.choice([1, 2, 3, -1])}: {edge}" for edge in edges[1:])
        return f"cf.switch %way{b} : i32, [default: {edges[0]}{cases}]"
