"""Simulated accelerators, and short ways to write graphs for them."""

import itertools
import re

import numpy as np

import ir
from ir import api

T = "tensor<4xf32>"


def graph(body, inputs="x", type=T):
    """A module from lines such as `a = add x x; return a`. Each op's node has the name of its result."""
    lines = []
    for statement in re.split(r"[;\n]", body):
        match statement.split():
            case ["return", *names]:
                results = ", ".join([type] * len(names))
                lines.append(f"return {', '.join(f'%{name}' for name in names)} : {results}")
            case [name, "=", "constant", value]:
                lines.append(f"%{name} = nn.constant {{value = dense<{value}> : {type}}} : () -> {type}")
            case [name, "=", kind, *operands]:
                values, types = ", ".join(f"%{operand}" for operand in operands), ", ".join([type] * len(operands))
                lines.append(f'%{name} = nn.{kind} {values} : ({types}) -> {type} loc("{name}")')
    arguments = ", ".join(f"%{name}: {type}" for name in inputs.split())
    function = "\n".join([f"func.func @main({arguments}) -> ({results}) {{", *lines, "}"])
    # The stage keeps `canonicalize` from changing the graph.
    return ir.parse(f'module attributes {{graft.stage = "canonicalize"}} {{\n{function}\n}}')


def regions(report):
    """The names of the nodes in each region."""
    found = {}
    for op in report["ops"]:
        if "region" in op:
            found.setdefault(op["region"], []).append(op["name"])
    return sorted(found.values())


def copies(report):
    return [(copy["value"], copy["from"], copy["to"]) for copy in report["copies"]]


def reasons(report, name):
    (op,) = (op for op in report["ops"] if op["name"] == name)
    return [(each["backend"], each["reason"]) for each in op["declined"]]


def run_both(module, target, inputs=None, **options):
    """Compile, and check two runs of the JIT and one of the interpreter, on the last stage, against the source."""
    model = ir.compile(module, target, threads=1, **options)
    numbers = np.random.default_rng(0)
    for _ in range(2):
        given = inputs or {
            port.name: numbers.uniform(-1, 1, port.shape).astype(port.dtype) for port in model.interface.inputs
        }
        expected = ir.interpret(module, given)
        assert_same(model.run(given), expected)
    assert_same(ir.interpret(lowered(module, target), given), expected)
    return model


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-5, strict=True)


def lowered(module, target, until="unpacked-api"):
    from ir.driver.lowering import lower, module_of
    from ir.driver.options import Options

    return lower(module_of(module), Options(target, threads=1), until=until)


def report_after_placing(module, target):
    from ir.analysis.report import report_of
    from ir.core.verifier import verify

    placed = lowered(module, target, "place-devices")
    verify(placed)
    return report_of(placed)


class LateDevice(api.Device):
    """Has memory of its own, and does nothing until it is awaited."""

    own_memory = True
    alignment = 16
    trace = None
    """A list that gains (hook, instance) for every hook."""

    def note(self, hook):
        if self.trace is not None:
            self.trace.append((hook, str(self)))

    def create(self):
        self.queue = []
        self.note("create")

    def destroy(self):
        self.note("destroy")

    def allocate(self, size):
        self.note("allocate")
        return Memory(self, np.full(size, 0xFF, np.uint8))

    def free(self, memory):
        self.note("free")
        memory.bytes = None

    def issue(self, hook, work):
        self.note(hook)
        self.queue.append(work)

    def copy_in(self, memory, offset, source):
        self.issue("copy_in", lambda: np.copyto(memory.span(self, offset, source.size), source))

    def copy_out(self, destination, memory, offset):
        self.issue("copy_out", lambda: np.copyto(destination, memory.span(self, offset, destination.size)))

    def copy(self, memory, offset, source, source_offset, size):
        self.issue("copy", lambda: np.copyto(memory.span(self, offset, size), source.span(self, source_offset, size)))

    def wait(self):
        self.note("wait")
        while self.queue:
            self.queue.pop(0)()

    def activate(self):
        self.note("activate")

    def deactivate(self):
        self.note("deactivate")

    def open(self):
        self.note("open")

    def close(self):
        self.note("close")


class Memory:
    def __init__(self, owner, bytes):
        self.owner, self.bytes = owner, bytes

    def span(self, user, offset, size):
        assert user is self.owner, "memory of one instance was given to another"
        assert 0 <= offset <= offset + size <= self.bytes.size
        return self.bytes[offset : offset + size]


def as_array(buffer, device):
    if not isinstance(buffer, api.DeviceBuffer):
        return buffer
    assert buffer.offset % device.alignment == 0
    raw = buffer.memory.span(device, buffer.offset, buffer.type.byte_size)
    return raw.view(api.to_dtype(buffer.type.element)).reshape(buffer.type.shape)


class Simulator(api.Backend):
    """Evaluates a region with NumPy, keeping every value in the buffer that the region gives it."""

    def codegen(self, region):
        values = [*region.inputs, *(value for step in region.steps for value in (*step.inputs, *step.root.results))]
        places = {value: region.buffer(value) for value in values}
        names = [buffer.name for buffer in region.parameters]

        def work(arguments, device):
            given = {name: as_array(argument, device) for name, argument in zip(names, arguments, strict=False)}
            arrays = {}
            for value, buffer in places.items():
                raw = given[buffer.name].reshape(-1).view(np.uint8)[buffer.offset :][: buffer.type.byte_size]
                arrays[value] = raw.view(api.to_dtype(value.element)).reshape(value.shape)
            for step in region.steps:
                for op in step.ops[:-1]:
                    arrays[op.result] = op.evaluate(*map(arrays.get, op.operands))
                result = np.array(step.root.evaluate(*map(arrays.get, step.root.operands)))
                arrays[step.result][...] = result

        def call(*arguments):
            if region.device is None:
                return work(arguments, None)
            arguments[-1].issue("call", lambda: work(arguments, arguments[-1]))

        return api.PythonFunction(call)


_serials = itertools.count()


def device(name, **members):
    return type(f"Device{next(_serials)}", (LateDevice,), {"name": name, **members})


def backend(name, *claims, **members):
    """A simulator that claims the given op classes and patterns; on a `LateDevice` unless `device` is given."""
    patterns = tuple(each if isinstance(each, api.Pattern) else api.pattern(each.name, each) for each in claims)
    members = {"name": name, "patterns": patterns, "device": device(name), **members}
    return type(f"Backend{next(_serials)}", (Simulator,), members)
