"""Runs PTX without a GPU, with NumPy working on all threads at once.

It checks what a GPU would let pass: that each access lies inside its allocation or shared array and is aligned, that
a work-group reaches each barrier whole, and that no two threads race on shared memory. It knows nothing of time.
"""

import re
from dataclasses import dataclass, field

import numpy as np
from support.ptx_instructions import TYPES, meaning

THREADS_AT_ONCE = 16384
SPACING = 1 << 40
"""Between the starts of allocations: no 32-bit index leads from one into another."""
_SHARED_SPACING = 1 << 20
_REGISTER_TYPES = {"p": TYPES["pred"], "rs": TYPES["u16"], "r": TYPES["u32"], "rd": TYPES["u64"]}
_NOBODY, _SEVERAL = -1, -2


@dataclass
class Entry:
    parameters: list
    most_threads: int
    shared: dict
    """Bytes, by name."""
    code: list = field(default_factory=list)
    """For each instruction: its guard, its opcode and its operands."""
    labels: dict = field(default_factory=dict)


def parse(ptx):
    """The kernels of a module, by name."""
    entries = {}
    ptx = re.sub(r"//.*", "", ptx)
    for name, head, body in re.findall(r"\.entry (\w+)\((.*?)^\{(.*?)^\}", ptx, re.S | re.M):
        shared = {array: int(size) for array, size in re.findall(r"\.shared \.align \d+ \.b8 (\w+)\[(\d+)\]", body)}
        entry = Entry(re.findall(r"\w+_param_\d+", head), int(re.search(r"\.maxntid (\d+)", head)[1]), shared)
        # LLVM takes the halves of a register apart in a block of its own.
        body = re.sub(r"\{\s*\.reg \.b\d+ tmp;(.*?;)\s*\}", r"\1", body)
        for line in map(str.strip, body.splitlines()):
            if line.endswith(":"):
                entry.labels[line[:-1]] = len(entry.code)
            elif line and not line.startswith("."):
                guard, opcode, operands = re.fullmatch(r"(?:@(\S+) )?([\w.]+)\s*(.*);", line).groups()
                entry.code.append((guard, opcode, re.findall(r"\{.*?\}|[^,\s]+", operands)))
        entries[name] = entry
    return entries


def launch(entry, groups, threads, arguments, find, watch_races=True):
    """`find(address)` gives the start and the bytes of the allocation that holds `address`."""
    step = max(1, THREADS_AT_ONCE // threads)
    with np.errstate(all="ignore"):
        for first in range(0, groups, step):
            _Threads(entry, range(first, min(groups, first + step)), threads, arguments, find, watch_races).run()


def _members(operand):
    return re.findall(r"[^{},\s]+", operand)


class _Threads:
    def __init__(self, entry, groups, threads, arguments, find, watch_races):
        self.entry, self.threads, self.find, self.watch_races = entry, threads, find, watch_races
        self.count = len(groups) * threads
        self.group, self.thread = np.divmod(np.arange(self.count), threads)
        self.arguments = np.array(arguments, np.uint64)
        self.registers = {
            "%tid.x": self.thread.astype(np.uint32),
            "%ctaid.x": (self.group + groups[0]).astype(np.uint32),
            # LLVM may choose between the addresses of two parameters.
            **{name: np.array([number], np.uint64) for number, name in enumerate(entry.parameters)},
            **{name: np.array([number * _SHARED_SPACING], np.uint64) for number, name in enumerate(entry.shared, 1)},
        }
        self.shared = [np.full(len(groups) * size, 0xFF, np.uint8) for size in entry.shared.values()]
        self.accessors = {}
        self.meanings = {}

    def run(self):
        """Threads that part at a branch run apart, the earliest first, and join where their paths meet."""
        ready, waiting = {0: np.ones(self.count, bool)}, {}
        while ready:
            counter = min(ready)
            self._run_from(counter, ready.pop(counter), ready, waiting)
            if not ready:
                for mask in waiting.values():
                    arrived = mask.reshape(-1, self.threads)
                    assert (arrived.any(1) == arrived.all(1)).all(), "only part of a work-group reached a barrier"
                ready, waiting, self.accessors = waiting, {}, {}

    def _run_from(self, counter, mask, ready, waiting):
        def park(queue, place, threads):
            if threads.any():
                queue[place] = queue[place] | threads if place in queue else threads

        active = slice(None) if mask.all() else mask
        while counter not in ready:
            guard, opcode, operands = self.entry.code[counter]
            counter += 1
            if opcode.startswith("bra"):
                taken = mask & (self.registers[guard.lstrip("!")] != guard.startswith("!")) if guard else mask
                park(ready, self.entry.labels[operands[0]], taken)
                return park(ready, counter, mask & ~taken)
            assert guard is None
            if opcode == "ret":
                return None
            if opcode == "bar.sync":
                return park(waiting, counter, mask)
            self._execute(opcode, operands, active)
        return park(ready, counter, mask)

    def _read(self, operand, type):
        bits = type if type.kind == "b" else np.dtype(f"u{type.itemsize}")
        if operand in self.registers:
            return self.registers[operand].astype(bits, copy=False).view(type)
        if operand.startswith("{"):
            low, high = (self._read(half, np.dtype(f"u{type.itemsize // 2}")) for half in _members(operand))
            return high.astype(bits) << 4 * type.itemsize | low
        # A register that nothing has written holds anything.
        number = -1 if operand[0] == "%" else int(re.sub("^0f", "0x", operand).removesuffix("U"), 0)
        return np.array([number % (1 << 64)], np.uint64).astype(bits).view(type)

    def _write(self, name, value, active):
        if name.startswith("{"):
            for number, half in enumerate(_members(name)):
                if half.startswith("%"):
                    self._write(half, value >> 4 * value.itemsize * number, active)
            return
        if value.dtype.kind == "f":
            value = value.view(f"u{value.itemsize}")
        value = value.astype(_REGISTER_TYPES[name.strip("%0123456789")], copy=False)
        if isinstance(active, np.ndarray):
            value = np.where(active, value, self._read(name, value.dtype))
        self.registers[name] = value

    def _execute(self, opcode, operands, active):
        if opcode.startswith("ld.param"):
            word = self.arguments.take(self.registers[operands[1][1:-1]].view(np.int64), mode="clip")
            # A narrower load takes the word's first bytes, and extends them to its register.
            kind, bits = re.fullmatch(r".*\.([bus])(\d+)", opcode).groups()
            self._write(operands[0], word.astype(f"{'i' if kind == 's' else 'u'}{int(bits) // 8}"), active)
        elif opcode.startswith(("ld.", "st.")):
            self._access(opcode.split("."), operands, active)
        else:
            if opcode not in self.meanings:
                self.meanings[opcode] = meaning(opcode)
            types, function = self.meanings[opcode]
            self._write(operands[0], function(*map(self._read, operands[1:], types)), active)

    def _access(self, words, operands, active):
        is_store, type = words[0] == "st", TYPES[words[-1]]
        place, registers = operands if is_store else operands[::-1]
        base, _, offset = place[1:-1].partition("+")
        addresses = self._read(base, TYPES["s64"]) + int(offset or 0)
        every = np.broadcast_to(addresses, self.count)
        addresses = every[active]
        if np.ptp(addresses) > SPACING // 2:
            # LLVM turns a choice between two loads into one load, from either of two buffers.
            mask = np.ones(self.count, bool) if isinstance(active, slice) else active
            is_low = every < addresses.min() + SPACING // 2
            self._access(words, operands, mask & is_low)
            return self._access(words, operands, mask & ~is_low)
        registers = _members(registers)
        width, low, high = len(registers) * type.itemsize, int(addresses.min()), int(addresses.max())
        assert not np.bitwise_or.reduce(addresses) % width, f"a misaligned access of {width} bytes"
        if words[1] == "shared":
            number = low // _SHARED_SPACING - 1
            assert 0 <= number < len(self.shared), "an access outside shared memory"
            start, memory = (number + 1) * _SHARED_SPACING, self.shared[number]
            size = len(memory) * self.threads // self.count
            elements = (addresses - start + self.group[active] * size) // type.itemsize
        else:
            assert words[1] == "global"
            start, memory = self.find(low)
            size, elements = len(memory), (addresses - start) // type.itemsize
        assert high + width <= start + size, f"an access {high + width - start - size} bytes beyond {words[1]} memory"
        typed = memory[: len(memory) // type.itemsize * type.itemsize].view(type)
        for step, register in enumerate(registers):
            if words[1] == "shared" and self.watch_races:
                self._watch(number, len(typed), elements + step, self.thread[active], is_store)
            if is_store:
                typed[step:][elements] = np.broadcast_to(self._read(register, type), self.count)[active]
            else:
                loaded = np.empty(self.count, type)
                loaded[active] = typed[step:][elements]
                self._write(register, loaded, active)

    def _watch(self, array, size, elements, threads, is_store):
        """Between two barriers, an element that one thread writes is its own."""
        if array not in self.accessors:
            self.accessors[array] = np.full((2, size), _NOBODY, np.int16)
        readers, writers = self.accessors[array]
        for earlier in (writers, readers) if is_store else (writers,):
            assert ((earlier[elements] == _NOBODY) | (earlier[elements] == threads)).all(), "a race on shared memory"
        record = writers if is_store else readers
        before = record[elements]
        record[elements] = threads
        shared = (record[elements] != threads) | ((before != _NOBODY) & (before != threads))
        assert not (is_store and shared.any()), "a race on shared memory"
        record[elements[shared]] = _SEVERAL
