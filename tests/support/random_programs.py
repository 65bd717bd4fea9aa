"""Seeded random programs that are hard on a memory planner. They compute in integers, so results are exact."""

import random
from typing import NamedTuple

import numpy as np

from ir.core.sizes import Size, minimum, named
from ir.core.types import IntegerType, TensorType

WIDTHS = {"i8": 1, "i16": 2, "i32": 4}


class Tensor(NamedTuple):
    name: str
    count: int
    element: str = "i32"
    alignment: int = 4
    """What its offset in the tensor that it is a view of is known to be a multiple of."""

    @property
    def type(self):
        return str(self.shaped)

    @property
    def shaped(self):
        return TensorType((self.count,), IntegerType(int(self.element[1:])))


def names(values):
    return ", ".join(value.name for value in values)


def types(values):
    return ", ".join(value.type for value in values)


class Program:
    """`%n` and `%flag` are arguments of each function; `%n` is from 0 to 3."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = []
        self.lines = []
        self.serial = 0

    def fresh(self):
        self.serial += 1
        return f"%v{self.serial}"

    def emit(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def count(self):
        """An index from 0 to 3, which decides a branch or bounds a loop."""
        return "%n"

    def condition(self):
        limit = self.index(self.random.randrange(4))
        return self.emit(f"arith.cmpi {self.random.choice(['slt', 'sge'])}, {self.count()}, {limit} : index")

    def results(self, likes):
        """The text before an op with results like `likes`, and those results."""
        name = self.fresh()
        return f"{name}:{len(likes)} = ", [like._replace(name=f"{name}#{at}") for at, like in enumerate(likes)]

    def fill(self, scope, depth, steps):
        """`scope`, with the values of `steps` more random ops."""
        scope = list(scope)
        for _ in range(steps):
            moves = self.simple_moves + (self.nested_moves if depth else ())
            scope += getattr(self, self.random.choice(moves))(scope, depth - 1)
        return scope

    def pick(self, scope):
        return self.random.choice(scope[-3:] if self.random.random() < 0.5 else scope)

    def some(self, scope):
        return [self.pick(scope) for _ in range(self.random.randint(1, 3))]

    def hand_on(self, terminator, scope, likes, depth):
        """Some more ops, then a terminator with values like `likes`."""
        scope = self.fill(scope, depth, self.random.randrange(5))
        chosen = [self.like(scope, like) for like in likes]
        self.lines.append(f"{terminator} {names(chosen)} : {types(chosen)}")

    def branch(self, scope, depth):
        condition, (prefix, results) = self.condition(), self.results(self.some(scope))
        self.lines.append(f"{prefix}scf.if {condition} -> ({types(results)}) {{")
        self.hand_on("scf.yield", scope, results, depth)
        self.lines.append("} else {")
        self.hand_on("scf.yield", scope, results, depth)
        self.lines.append("}")
        return results

    def for_loop(self, scope, depth):
        initial = [self.like(scope, value) for value in self.some(scope)]
        carried = [value._replace(name=self.fresh()) for value in initial]
        bindings = ", ".join(f"{inner.name} = {outer.name}" for inner, outer in zip(carried, initial, strict=True))
        bounds, (prefix, results) = f"{self.index(0)} to {self.count()} step {self.index(1)}", self.results(initial)
        self.lines.append(f"{prefix}scf.for {self.fresh()} = {bounds} iter_args({bindings}) -> ({types(initial)}) {{")
        self.hand_on("scf.yield", scope + carried, initial, depth)
        self.lines.append("}")
        return results

    def while_loop(self, scope, depth):
        initial = [self.like(scope, value) for value in self.some(scope)]
        before, counter, zero = [value._replace(name=self.fresh()) for value in initial], self.fresh(), self.index(0)
        bindings = ", ".join(f"{inner.name} = {outer.name}" for inner, outer in zip(before, initial, strict=True))
        header = len(self.lines)
        self.lines.append("")
        visible = self.fill(scope + before, depth, self.random.randrange(3))
        forwarded = [self.like(visible, value) for value in self.some(visible)]
        more = self.emit(f"arith.cmpi slt, {counter}, {self.count()} : index")
        self.lines.append(f"scf.condition({more}) {names(forwarded)}, {counter} : {types(forwarded)}, index")
        after, count = [value._replace(name=self.fresh()) for value in forwarded], self.fresh()
        self.lines.append(f"}} do {{ ^bb0({', '.join(f'{v.name}: {v.type}' for v in after)}, {count}: index):")
        visible = self.fill(scope + after, depth, self.random.randrange(4))
        chosen = [self.like(visible, value) for value in initial]
        following = self.emit(f"arith.addi {count}, {self.index(1)} : index")
        self.lines.append(f"scf.yield {names(chosen)}, {following} : {types(chosen)}, index }}")
        prefix, results = self.results([*forwarded, forwarded[0]])
        signature = f"({types(initial)}, index) -> ({types(forwarded)}, index)"
        self.lines[header] = f"{prefix}scf.while ({bindings}, {counter} = {zero}) : {signature} {{"
        return results[:-1]

    def function(self, header, arguments, likes, depth, steps):
        """Define a function, and give its results. Without `likes`, they are of any type."""
        outer, self.lines = self.lines, []
        scope = self.fill(arguments, depth, steps)
        results = [self.like(scope, like) for like in likes or [*scope[-2:], *self.some(scope)]]
        parameters = ", ".join(f"{value.name}: {value.type}" for value in arguments)
        body = "\n".join([*self.lines, f"return {names(results)} : {types(results)}"])
        self.functions.append(f"func.func {header}({parameters}, %n: index) -> ({types(results)}) {{\n{body}\n}}")
        self.lines = outer
        return results

    def calls(self, scope, depth):
        """One new function, called once or twice."""
        name, likes = "@f" + self.fresh()[2:], [self.like(scope, value) for value in self.some(scope)]
        returned = self.function(f"private {name}", [v._replace(name=self.fresh()) for v in likes], None, depth, 3)
        made = []
        for _ in range(self.random.randint(1, 2)):
            arguments = [self.like(scope + made, like) for like in likes]
            prefix, results = self.results(returned)
            signature = f"({types(arguments)}, index) -> ({types(results)})"
            self.lines.append(f"{prefix}func.call {name}({names(arguments)}, %n) : {signature}")
            made += results
        return made

    nested_moves = ("branch", "for_loop", "while_loop", "calls")


class TensorProgram(Program):
    simple_moves = ("arithmetic",) * 5 + ("view", "view", "shifting_view", "rebase", "join", "slice", "constant")
    depth = 2

    def __init__(self, seed, device=None):
        """With a `device`, values also make trips through its memory."""
        super().__init__(seed)
        self.device = device
        self.simple_moves += ("round_trip",) * 2 * bool(device)
        self.function("@main", [Tensor("%x", 16), Tensor("%y", 8)], None, self.depth, 14)
        self.text = "\n".join(self.functions)

    @staticmethod
    def inputs(steps):
        x, y = np.arange(16, dtype=np.int32) * 40503 + 7, np.arange(8, dtype=np.int32) * -977 + 3
        return {"arg0": x, "arg1": y, "arg2": np.array(steps)}

    def op(self, name, operands, attributes, result):
        text = f"{name} {names(operands)} {{{attributes}}} : ({types(operands)}) -> {result.type}"
        return result._replace(name=self.emit(text))

    def like(self, scope, like):
        """A value of that type, to hand on. Its receiver's views count from its start, wherever that is."""
        matches = [value for value in scope if value.type == like.type]
        return self.pick(matches)._replace(alignment=4) if matches else self.constant_like(like)

    def constant_like(self, like):
        values = [self.random.randrange(-99, 99) for _ in range(like.count)]
        return self.op("nn.constant", [], f"value = dense<{values}> : {like.type}", like._replace(alignment=4))

    def constant(self, scope, depth):
        return [self.constant_like(self.pick(scope))]

    def arithmetic(self, scope, depth):
        left = self.pick(scope)
        right = self.pick([value for value in scope if value.type == left.type])
        name = self.random.choice(["nn.add", "nn.add", "nn.sub", "nn.mul"])
        return [self.op(name, [left, right], "", left._replace(alignment=4))]

    def view(self, scope, depth):
        source = self.pick(scope)
        size = source.count * WIDTHS[source.element]
        element = self.random.choice([name for name, width in WIDTHS.items() if width <= min(size, source.alignment)])
        room = size // WIDTHS[element]
        count = self.random.choice([room, max(room // 2, 1), self.random.randint(1, room)])
        offset = self.random.randint(0, room - count) * WIDTHS[element]
        alignment = next(step for step in (4, 2, 1) if step <= source.alignment and offset % step == 0)
        attributes = f"shape = [{count}], dtype = {element}, byte_offset = {offset}"
        return [self.op("mem.view", [source], attributes, Tensor("", count, element, alignment))]

    def shifting_view(self, scope, depth):
        source = self.pick(scope)
        if source.count < 4:
            return []
        width = WIDTHS[source.element]
        offset = self.emit(f"arith.muli %n, {self.index(width)} : index")
        view = source._replace(count=source.count - 3, alignment=width)
        text = f"mem.view {source.name}, {offset} {{shape = [{view.count}]}} : ({source.type}, index) -> {view.type}"
        return [view._replace(name=self.emit(text))]

    def rebase(self, scope, depth):
        source = self.pick(scope)
        return [self.op("mem.ensure_zero_offset", [source], "", source._replace(alignment=4))]

    def join(self, scope, depth):
        first = self.pick(scope)
        parts = [first, *self.some([value for value in scope if value.element == first.element])]
        whole = Tensor("", sum(part.count for part in parts), first.element)
        return [self.op("nn.concat", parts, "axis = 0", whole)] if whole.count <= 64 else []

    def slice(self, scope, depth):
        source = self.pick(scope)
        start = self.random.randrange(source.count)
        part = Tensor("", self.random.randint(1, source.count - start), source.element)
        return [self.op("nn.slice", [source], f"starts = [{start}], sizes = [{part.count}], steps = [1]", part)]

    def round_trip(self, scope, depth):
        source = self.pick(scope)
        remote = source.shaped.on(self.device)
        there = self.emit(f"dev.copy {source.name} : ({source.type}) -> {remote}")
        others = self.fill(scope, 0, 2)[len(scope) :]
        back = self.emit(f"dev.copy {there} : ({remote}) -> {source.type}")
        ready = self.emit(f'dev.wait {back} {{device = "{self.device}"}} : ({source.type}) -> {source.type}')
        return [*others, source._replace(name=ready)]


class DecidedProgram(TensorProgram):
    """Much of its control flow is decided by constants: branches that are never taken, and loops of no steps."""

    simple_moves = ("arithmetic", "arithmetic", "slice", "join", "constant")
    nested_moves = ("branch", "branch", "for_loop", "for_loop", "while_loop", "switch", "region", "calls")
    depth = 3

    def count(self):
        return self.random.choice(["%n", self.index(0), self.index(self.random.randrange(4))])

    def switch(self, scope, depth):
        selector, (prefix, results) = self.count(), self.results(self.some(scope))
        self.lines.append(f"{prefix}scf.index_switch {selector} -> {types(results)}")
        for label in ("case 1", "default"):
            self.lines.append(f"{label} {{")
            self.hand_on("scf.yield", scope, results, depth)
            self.lines.append("}")
        return results

    def region(self, scope, depth):
        prefix, results = self.results(self.some(scope))
        self.lines.append(f"{prefix}scf.execute_region -> ({types(results)}) {{")
        self.hand_on("scf.yield", scope, results, depth)
        self.lines.append("}")
        return results


class Buffer(NamedTuple):
    name: str
    count: int

    @property
    def type(self):
        return f"memref<{self.count}xi32>"


class BufferProgram(Program):
    """Written as by hand: allocations, views of them and updates through any alias."""

    simple_moves = ("allocate", "allocate", "update", "update", "view")

    def __init__(self, seed):
        super().__init__(seed)
        self.lines = []
        inner = self.function("private @inner", [Buffer("%x", 8), Buffer("%y", 4)], None, 2, 12)
        copies = "\n".join(
            f"%{name} = memref.alloc() : memref<{count}xi32>\n"
            f"memref.copy %in{name}, %{name} : memref<{count}xi32> to memref<{count}xi32>"
            for name, count in (("x", 8), ("y", 4))
        )
        prefix, results = self.results(inner)
        self.text = "\n".join(self.functions) + (
            f"\nfunc.func @main(%inx: memref<8xi32>, %iny: memref<4xi32>, %n: index) -> ({types(results)}) {{\n"
            f"{copies}\n{prefix}"
            f"func.call @inner(%x, %y, %n) : (memref<8xi32>, memref<4xi32>, index) -> ({types(results)})\n"
            f"return {names(results)} : {types(results)}\n}}"
        )

    @staticmethod
    def inputs(steps):
        return {
            "arg0": np.arange(8, dtype=np.int32) + 5,
            "arg1": np.arange(4, dtype=np.int32) * 9,
            "arg2": np.array(steps),
        }

    def like(self, scope, like):
        matches = [value for value in scope if value.count == like.count]
        return self.pick(matches) if matches else self.allocate(scope, 0, like.count)[0]

    def allocate(self, scope, depth, count=None):
        buffer = Buffer("", count or self.random.choice([4, 8, 8, 24]))
        buffer = buffer._replace(name=self.emit(f"memref.alloc() : {buffer.type}"))
        self.compute(buffer, self.pick(scope), self.pick(scope))
        return [buffer]

    def update(self, scope, depth):
        target = self.pick(scope)
        self.compute(target, target, self.pick(scope))
        return []

    def compute(self, target, *sources):
        at, bounds = self.fresh(), f"{self.index(0)} to {self.index(target.count)} step {self.index(1)}"
        self.lines.append(f"scf.for {at} = {bounds} {{")
        total = self.emit(f"arith.constant {self.random.randrange(1, 99)} : i32")
        for source in sources:
            wrapped = self.emit(f"arith.remui {at}, {self.index(source.count)} : index")
            loaded = self.emit(f"memref.load {source.name}[{wrapped}] : {source.type}")
            total = self.emit(f"arith.addi {total}, {loaded} : i32")
        self.lines.append(f"memref.store {total}, {target.name}[{at}] : {target.type} }}")

    def view(self, scope, depth):
        source = self.pick(scope)
        view, offset = Buffer("", 4), 4 * self.random.randint(0, source.count - 4)
        text = f"mem.view {source.name} {{shape = [4], byte_offset = {offset}}} : ({source.type}) -> {view.type}"
        return [view._replace(name=self.emit(text))]


class DecidedBufferProgram(BufferProgram):
    """Its loops write to memory, so they cannot be dropped merely for having no users."""

    count = DecidedProgram.count


class SizedProgram(TensorProgram):
    """Its tensors have named sizes: the inputs' `a` and `b`, expressions of those, and names that the run defines."""

    simple_moves = ("arithmetic",) * 4 + ("view", "rebase", "join", "join", "slice", "constant", "outer", "define")

    def __init__(self, seed, device=None, high=None):
        """Both names have the bound `high`."""
        Program.__init__(self, seed)
        self.device, self.counters, self.may_define = device, ["%n"], True
        self.simple_moves += ("round_trip",) * 2 * bool(device)
        self.function("@main", [Tensor("%x", named("a")), Tensor("%y", named("b"))], None, self.depth, 12)
        bound = "" if high is None else f", high = {high}"
        dimensions = ", ".join(f'{{name = "{name}", typical = {self.random.randint(1, 40)}{bound}}}' for name in "ab")
        self.text = "\n".join([f"module attributes {{graft.dims = [{dimensions}]}} {{", *self.functions, "}"])

    @staticmethod
    def inputs(steps, a, b):
        x, y = np.arange(a, dtype=np.int32) * 40503 + 7, np.arange(b, dtype=np.int32) * -977 + 3
        return {"arg0": x, "arg1": y, "arg2": np.array(steps)}

    def hand_on(self, terminator, scope, likes, depth):
        """A `for` loop's counter gives its body's names another value in each iteration."""
        outer = self.counters
        if self.lines[-1].count("scf.for"):
            self.counters = [*outer, *[self.lines[-1].split("scf.for ")[1].split()[0]] * 3]
        super().hand_on(terminator, scope, likes, depth)
        self.counters = outer

    def function(self, header, arguments, likes, depth, steps):
        """One that may be called twice gives no size that it defines."""
        outer, self.counters = self.counters, ["%n"]
        results = super().function(header, arguments, None if header == "@main" else arguments, depth, steps)
        self.counters = outer
        return results

    def while_loop(self, scope, depth):
        """It may carry any value that it sees, so it defines no names."""
        outer, self.may_define = self.may_define, False
        results = super().while_loop(scope, depth)
        self.may_define = outer
        return results

    def constant_like(self, like):
        numbers = self.op("nn.iota", [], f"count = {_size(like.count)}", Tensor("", like.count, "i64"))
        return self.op("nn.cast", [numbers], f"to = {like.element}", like._replace(alignment=4))

    def span(self, count):
        """Where a part starts, and its length."""
        third = count // 3
        return self.random.choice([(0, count), (0, count // 2), (third, count - third), (third, minimum(third, 5))])

    def view(self, scope, depth):
        source = self.pick(scope)
        width = WIDTHS[source.element]
        element = self.random.choice([name for name, narrow in WIDTHS.items() if narrow <= width])
        start, count = self.span(source.count * (width // WIDTHS[element]))
        attributes = f"shape = [{_size(count)}], dtype = {element}, byte_offset = {_size(start * WIDTHS[element])}"
        return [self.op("mem.view", [source], attributes, Tensor("", count, element, 1))]

    def join(self, scope, depth):
        first = self.pick(scope)
        parts = [first, *self.some([value for value in scope if value.element == first.element])]
        whole = Tensor("", sum(part.count for part in parts), first.element)
        return [self.op("nn.concat", parts, "axis = 0", whole)] if len(str(whole.count)) <= 60 else []

    def slice(self, scope, depth, source=None, span=None):
        source = source or self.pick(scope)
        start, count = span or self.span(source.count)
        attributes = f"starts = [{_size(start)}], sizes = [{_size(count)}], steps = [1]"
        return [self.op("nn.slice", [source], attributes, Tensor("", count, source.element))]

    def outer(self, scope, depth):
        """Sums a temporary that grows with the product of two sizes."""
        source, rows = self.pick(scope), self.random.choice([named("a"), (named("b") + 1) // 2 + 1])
        matrix = TensorType((rows, source.count), IntegerType(8 * WIDTHS[source.element]))
        shape = f"shape = [{_size(rows)}, {_size(source.count)}]"
        spread = self.emit(f"nn.broadcast {source.name} {{{shape}}} : ({source.type}) -> {matrix}")
        kept = self.emit(f"mem.ensure_zero_offset {spread} : ({matrix}) -> {matrix}")
        row = matrix.with_shape([1, source.count])
        summed = self.emit(f'nn.reduce {kept} {{kind = "add", axes = [0]}} : ({matrix}) -> {row}')
        total = self.emit(f"nn.reshape {summed} {{shape = [{_size(source.count)}]}} : ({row}) -> {source.type}")
        return [Tensor(total, source.count, source.element)]

    def define(self, scope, depth):
        """The first elements of a tensor: all but as many as a counter says."""
        if not self.may_define:
            return []
        source, name = self.pick(scope), "d" + self.fresh()[2:]
        length = self.emit(f"size.number {{size = {_size(source.count)}}} : () -> index")
        less = self.emit(f"arith.subi {length}, {self.random.choice(self.counters)} : index")
        count = self.emit(f"arith.maxsi {less}, {self.index(0)} : index")
        self.lines.append(f'size.define {count} {{dimension = "{name}", most = {_size(source.count)}}} : (index) -> ()')
        part = self.slice(scope, depth, source, (0, named(name)))
        return part + self.arithmetic(part, depth)


def _size(size):
    return f'"{size}"' if isinstance(size, Size) else size
