"""A GPU's hooks, written once in terms of the few driver calls in which its kinds differ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

from ir import api

NULL = "ptr null"
SUCCESS = "i32 0"

EXPLANATION_BYTES = 4096

_COPIES = {"copy_in": ("ptr", "i64", "ptr"), "copy_out": ("ptr", "ptr", "i64"), "copy": ("ptr", "i64", "ptr", "i64")}
"""The parameters that come before the size."""


def i32(number: int) -> str:
    return f"i32 {number}"


def i64(number: int) -> str:
    return f"i64 {number}"


class Word(IntEnum):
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


class Handle:
    """A device's handle, inside a function that is being written."""

    def __init__(self, code: api.HostFunction, pointer: str) -> None:
        self.code, self.pointer = code, pointer

    def address(self, word: Word) -> str:
        return self.code.word(self.pointer, int(word))

    def get(self, word: Word, type: str = "ptr") -> str:
        return self.code.load(type, self.address(word))

    def explain(self, template: str, *arguments: str) -> None:
        """Say more about the status that is about to be returned, as `printf` would."""
        self.code.format(self.address(Word.EXPLANATION), i64(EXPLANATION_BYTES), template, *arguments)


class GpuDevice(api.Device, ABC):
    """Beside the hooks, its driver defines what regions call:

    - `PREFIX_load(source, names, count, &state, handle)`; the state holds the program, and then each kernel
    - `PREFIX_unload(state, count, handle)`
    """

    own_memory = True
    alignment = 16
    hooks: Sequence[str] = ("create", "destroy", "allocate", "free", *_COPIES, "wait", "open", "close", "explain")
    survives_fork = False
    out_of_host_memory: int
    """The driver's status for it."""
    own_words = 0
    """In a handle. They start as 0."""

    @property
    @abstractmethod
    def library(self) -> str: ...

    # Each writes the driver calls for one step. Those that acquire something say how a later failure releases it.

    @abstractmethod
    def write_connect(self, handle: Handle, index: str) -> None:
        """Fill in the handle's first three words, and do what `write_enter` does."""

    @abstractmethod
    def write_disconnect(self, handle: Handle) -> None:
        """Release them on the way out."""

    def write_enter(self, handle: Handle) -> None:
        """Make the device current until the function returns, if the driver has a current device."""

    def write_open(self, handle: Handle) -> None:
        """Likewise, until `write_close`."""

    @abstractmethod
    def write_close(self, handle: Handle) -> None: ...

    @abstractmethod
    def write_allocate(self, handle: Handle, size: str, buffer: str) -> None: ...

    @abstractmethod
    def write_free(self, handle: Handle, buffer: str) -> None: ...

    @abstractmethod
    def write_copy_in(self, handle: Handle, to: str, offset: str, source: str, size: str) -> None: ...

    @abstractmethod
    def write_copy_out(self, handle: Handle, to: str, source: str, offset: str, size: str) -> None: ...

    @abstractmethod
    def write_copy(self, handle: Handle, to: str, offset: str, source: str, source_offset: str, size: str) -> None: ...

    @abstractmethod
    def write_finish(self, handle: Handle) -> None:
        """Wait until the queue is empty."""

    @abstractmethod
    def write_load(self, handle: Handle, source: str, names: str, count: str, state: str) -> None:
        """Fill `state`. After a failure, `write_unload` sees it with null where it was not filled."""

    @abstractmethod
    def write_unload(self, handle: Handle, state: str, count: str) -> None: ...

    @abstractmethod
    def define_own(self, module: api.HostModule) -> None:
        """The further functions that its regions or its hooks call."""

    def driver(self) -> api.LLVMSource:
        module = api.HostModule()
        self.define_own(module)
        self._define_memory(module)
        self._define_life(module)
        self._define_wait(module)
        self._define_programs(module)
        return api.LLVMSource(module.text, libraries=[self.library])

    @contextmanager
    def _define(
        self, module: api.HostModule, name: str, *types: str, enter: bool = True
    ) -> Iterator[tuple[Handle, list[str]]]:
        with module.define(f"{self.prefix}_{name}", *types, "ptr") as code:
            handle = Handle(code, code.parameters[-1])
            if enter:
                self.write_enter(handle)
            yield handle, code.parameters[:-1]

    def _define_memory(self, module: api.HostModule) -> None:
        # No driver takes a size of 0.
        with self._define(module, "allocate", "i64", "ptr") as (handle, (size, buffer)):
            is_empty = handle.code.compare("eq", size, i64(0))
            self.write_allocate(handle, handle.code.select(is_empty, i64(1), size), buffer)
        with self._define(module, "free", "ptr") as (handle, (buffer,)):
            self.write_free(handle, buffer)
        writers: list[Callable[..., None]] = [self.write_copy_in, self.write_copy_out, self.write_copy]
        for name, write in zip(_COPIES, writers, strict=True):
            with (
                self._define(module, name, *_COPIES[name], "i64") as (handle, parameters),
                handle.code.when(handle.code.compare("ne", parameters[-1], i64(0))),
            ):
                write(handle, *parameters)

    def _define_life(self, module: api.HostModule) -> None:
        with module.define(f"{self.prefix}_create", "i32", "ptr") as code:
            index, result = code.parameters
            handle = Handle(code, code.allocate(i64(Word.OWN + self.own_words), self.out_of_host_memory))
            self.write_connect(handle, index)
            self.write_allocate(handle, i64(4), handle.address(Word.STATUS_BUFFER))
            code.on_failure(f"{self.prefix}_free", handle.get(Word.STATUS_BUFFER), handle.pointer)
            self._clear_status(handle)
            code.store(handle.pointer, result)
        with self._define(module, "destroy", enter=False) as (handle, _):
            handle.code.on_exit("free", handle.pointer)
            self.write_disconnect(handle)
            handle.code.on_exit(f"{self.prefix}_free", handle.get(Word.STATUS_BUFFER), handle.pointer)
            self.write_finish(handle)
        with self._define(module, "open", enter=False) as (handle, _):
            self.write_open(handle)
        with self._define(module, "close", enter=False) as (handle, _):
            self.write_close(handle)
        with self._define(module, "explain", "ptr", "i64", enter=False) as (handle, (text, size)):
            handle.code.format(text, size, "%s", handle.address(Word.EXPLANATION))
            handle.explain("")

    def _clear_status(self, handle: Handle) -> None:
        handle.code.store(i32(0), handle.address(Word.STATUS))
        self.write_copy_in(handle, handle.get(Word.STATUS_BUFFER), i64(0), handle.address(Word.STATUS), i64(4))
        self.write_finish(handle)

    def _define_wait(self, module: api.HostModule) -> None:
        with self._define(module, "wait") as (handle, _):
            code = handle.code
            with code.when(code.compare("ne", handle.get(Word.MUST_READ_STATUS, "i32"), i32(0))):
                self.write_copy_out(handle, handle.address(Word.STATUS), handle.get(Word.STATUS_BUFFER), i64(0), i64(4))
                code.store(i32(0), handle.address(Word.MUST_READ_STATUS))
            self.write_finish(handle)
            status = handle.get(Word.STATUS, "i32")
            with code.when(code.compare("ne", status, i32(0))):
                self._clear_status(handle)
            code.check_status(status)

    def _define_programs(self, module: api.HostModule) -> None:
        with self._define(module, "load", "ptr", "ptr", "i64", "ptr") as (handle, (source, names, count, result)):
            state = handle.code.allocate(handle.code.binary("add", count, i64(1)), self.out_of_host_memory)
            handle.code.on_failure(f"{self.prefix}_release", state, count, handle.pointer)
            self.write_load(handle, source, names, count, state)
            handle.code.store(state, result)
        with self._define(module, "release", "ptr", "i64") as (handle, (state, count)):
            self.write_unload(handle, state, count)
        with self._define(module, "unload", "ptr", "i64") as (handle, (state, count)):
            handle.code.on_exit("free", state)
            handle.code.on_exit(f"{self.prefix}_release", state, count, handle.pointer)
            self.write_finish(handle)


class LaunchingDevice(GpuDevice, ABC):
    """Its queue takes a kernel at a time. Regions call:

    - `PREFIX_launch(kernel, groups, threads, buffers, count, handle)`; each buffer is a base and an offset
    - `PREFIX_launch_sized(kernel, groups, threads, buffers, count, sizes, handle)`; that many more words follow the
      buffers, each with a size in its first 32 bits
    """

    @abstractmethod
    def write_launch(
        self, handle: Handle, kernel: str, groups: str, threads: str, buffers: str, count: str, sizes: str
    ) -> None:
        """Runs between `open` and `close`."""

    def define_own(self, module: api.HostModule) -> None:
        types = ("ptr", "i64", "i64", "ptr", "i64")
        with self._define(module, "launch_sized", *types, "i64", enter=False) as (handle, parameters):
            self.write_launch(handle, *parameters)
        with self._define(module, "launch", *types, enter=False) as (handle, parameters):
            handle.code.check(f"{self.prefix}_launch_sized", *parameters, i64(0), handle.pointer)
