"""A GPU's hooks, written once in terms of the few driver calls in which OpenCL and CUDA differ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

from ir import api

NULL = "ptr null"
SUCCESS = "i32 0"

EXPLANATION_BYTES = 4096


def i32(number: int) -> str:
    return f"i32 {number}"


def i64(number: int) -> str:
    return f"i64 {number}"


class Field(IntEnum):
    """The 8-byte words of a handle. Other back ends on the device may read the first three."""

    CONTEXT = 0
    QUEUE = 1
    DEVICE = 2
    STATUS_BUFFER = 3
    """Where a kernel reports a failed check."""
    MUST_READ_STATUS = 4
    """Whether a kernel with checks has been launched since the last wait."""
    STATUS = 5
    """The host's end of copies from and to the status buffer."""
    EXPLANATION = 6
    """Text about the latest failure, which takes `EXPLANATION_BYTES`."""
    OWN = EXPLANATION + EXPLANATION_BYTES // 8
    """The first of the words that a kind of device adds."""


class Hook:
    """A function that is being written, whose last parameter is a handle."""

    def __init__(self, code: api.HostFunction, handle: str) -> None:
        self.code, self.handle = code, handle

    def address(self, field: Field) -> str:
        return self.code.word(self.handle, int(field))

    def get(self, field: Field, type: str = "ptr") -> str:
        return self.code.load(type, self.address(field))

    def explain(self, template: str, *arguments: str) -> None:
        """Say more about the status that is about to be returned, as `printf` would."""
        self.code.format(self.address(Field.EXPLANATION), i64(EXPLANATION_BYTES), template, *arguments)


class GpuDevice(api.Device, ABC):
    """Beside the hooks, its driver defines what regions call:

    - `PREFIX_load(source, names, count, &state, handle)`; the state holds the program, and then each kernel
    - `PREFIX_unload(state, count, handle)`
    - `PREFIX_launch(kernel, groups, threads, buffers, count, handle)`; each buffer is a base and an offset
    """

    out_of_host_memory: int
    """The driver's status for it."""
    own_words = 0
    """In a handle. They start as 0."""

    @property
    def own_memory(self) -> bool:
        return True

    @property
    def alignment(self) -> int:
        return 16

    @property
    def hooks(self) -> Sequence[str]:
        memory = ("allocate", "free", "copy_in", "copy_out", "copy")
        return ("create", "destroy", *memory, "wait", "open", "close", "explain")

    @property
    @abstractmethod
    def library(self) -> str: ...

    # Each writes the driver calls for one step. Those that acquire something say how a later failure releases it.

    @abstractmethod
    def write_connect(self, hook: Hook, index: str) -> None:
        """Fill in the handle's first three fields, and do what `write_enter` does."""

    @abstractmethod
    def write_disconnect(self, hook: Hook) -> None:
        """Release them on the way out."""

    @abstractmethod
    def write_enter(self, hook: Hook) -> None:
        """Make the device current until the function returns."""

    @abstractmethod
    def write_open(self, hook: Hook) -> None: ...

    @abstractmethod
    def write_close(self, hook: Hook) -> None: ...

    @abstractmethod
    def write_allocate(self, hook: Hook, size: str, buffer: str) -> None: ...

    @abstractmethod
    def write_free(self, hook: Hook, buffer: str) -> None: ...

    @abstractmethod
    def write_copy_in(self, hook: Hook, to: str, offset: str, source: str, size: str) -> None: ...

    @abstractmethod
    def write_copy_out(self, hook: Hook, to: str, source: str, offset: str, size: str) -> None: ...

    @abstractmethod
    def write_copy(self, hook: Hook, to: str, offset: str, source: str, source_offset: str, size: str) -> None: ...

    @abstractmethod
    def write_finish(self, hook: Hook) -> None:
        """Wait until the queue is empty."""

    @abstractmethod
    def write_load(self, hook: Hook, source: str, names: str, count: str, state: str) -> None:
        """Fill `state`. After a failure, `write_unload` sees it with null where it was not filled."""

    @abstractmethod
    def write_unload(self, hook: Hook, state: str, count: str) -> None: ...

    @abstractmethod
    def write_launch(self, hook: Hook, kernel: str, groups: str, threads: str, buffers: str, count: str) -> None:
        """Runs between `open` and `close`."""

    def driver(self) -> api.LLVMSource:
        module = api.HostModule()
        self._define_memory(module)
        self._define_life(module)
        self._define_wait(module)
        self._define_programs(module)
        return api.LLVMSource(module.text, libraries=[self.library])

    @contextmanager
    def _define(
        self, module: api.HostModule, name: str, *types: str, enter: bool = True
    ) -> Iterator[tuple[Hook, list[str]]]:
        with module.define(f"{self.prefix}_{name}", *types, "ptr") as code:
            hook = Hook(code, code.parameters[-1])
            if enter:
                self.write_enter(hook)
            yield hook, code.parameters[:-1]

    def _define_memory(self, module: api.HostModule) -> None:
        # Neither driver takes a size of 0.
        with self._define(module, "allocate", "i64", "ptr") as (hook, (size, buffer)):
            self.write_allocate(hook, hook.code.select(hook.code.compare("eq", size, i64(0)), i64(1), size), buffer)
        with self._define(module, "free", "ptr") as (hook, (buffer,)):
            self.write_free(hook, buffer)
        copies: dict[str, tuple[Callable[..., None], list[str]]] = {
            "copy_in": (self.write_copy_in, ["ptr", "i64", "ptr"]),
            "copy_out": (self.write_copy_out, ["ptr", "ptr", "i64"]),
            "copy": (self.write_copy, ["ptr", "i64", "ptr", "i64"]),
        }
        for name, (write, types) in copies.items():
            with (
                self._define(module, name, *types, "i64") as (hook, parameters),
                hook.code.when(hook.code.compare("ne", parameters[-1], i64(0))),
            ):
                write(hook, *parameters)

    def _define_life(self, module: api.HostModule) -> None:
        with module.define(f"{self.prefix}_create", "i32", "ptr") as code:
            index, result = code.parameters
            hook = Hook(code, code.allocate(i64(Field.OWN + self.own_words), self.out_of_host_memory))
            self.write_connect(hook, index)
            self.write_allocate(hook, i64(4), hook.address(Field.STATUS_BUFFER))
            code.on_failure(f"{self.prefix}_free", hook.get(Field.STATUS_BUFFER), hook.handle)
            self._clear_status(hook)
            code.store(hook.handle, result)
        with self._define(module, "destroy", enter=False) as (hook, _):
            hook.code.on_exit("free", hook.handle)
            self.write_disconnect(hook)
            hook.code.on_exit(f"{self.prefix}_free", hook.get(Field.STATUS_BUFFER), hook.handle)
            self.write_finish(hook)
        with self._define(module, "open", enter=False) as (hook, _):
            self.write_open(hook)
        with self._define(module, "close", enter=False) as (hook, _):
            self.write_close(hook)
        with self._define(module, "explain", "ptr", "i64", enter=False) as (hook, (text, size)):
            hook.code.format(text, size, "%s", hook.address(Field.EXPLANATION))
            hook.explain("")

    def _clear_status(self, hook: Hook) -> None:
        hook.code.store(i32(0), hook.address(Field.STATUS))
        self.write_copy_in(hook, hook.get(Field.STATUS_BUFFER), i64(0), hook.address(Field.STATUS), i64(4))
        self.write_finish(hook)

    def _define_wait(self, module: api.HostModule) -> None:
        with self._define(module, "wait") as (hook, _):
            code = hook.code
            with code.when(code.compare("ne", hook.get(Field.MUST_READ_STATUS, "i32"), i32(0))):
                self.write_copy_out(hook, hook.address(Field.STATUS), hook.get(Field.STATUS_BUFFER), i64(0), i64(4))
                code.store(i32(0), hook.address(Field.MUST_READ_STATUS))
            self.write_finish(hook)
            status = hook.get(Field.STATUS, "i32")
            with code.when(code.compare("ne", status, i32(0))):
                self._clear_status(hook)
            code.check_status(status)

    def _define_programs(self, module: api.HostModule) -> None:
        with self._define(module, "load", "ptr", "ptr", "i64", "ptr") as (hook, (source, names, count, result)):
            state = hook.code.allocate(hook.code.binary("add", count, i64(1)), self.out_of_host_memory)
            hook.code.on_failure(f"{self.prefix}_release", state, count, hook.handle)
            self.write_load(hook, source, names, count, state)
            hook.code.store(state, result)
        with self._define(module, "release", "ptr", "i64") as (hook, (state, count)):
            self.write_unload(hook, state, count)
        with self._define(module, "unload", "ptr", "i64") as (hook, (state, count)):
            hook.code.on_exit("free", state)
            hook.code.on_exit(f"{self.prefix}_release", state, count, hook.handle)
            self.write_finish(hook)
        with self._define(module, "launch", "ptr", "i64", "i64", "ptr", "i64", enter=False) as (hook, parameters):
            self.write_launch(hook, *parameters)
