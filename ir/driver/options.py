"""The choices that shape a compiled model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ir.driver.dims import Dims
from ir.support.errors import Error
from ir.support.files import PathLike

if TYPE_CHECKING:
    from ir.target.target import Target

MAX_THREADS = 4096


@dataclass(frozen=True)
class Options:
    """Whatever is left out is the module's own choice, or else the default."""

    target: Mapping[str, Any] | PathLike | None = None
    threads: int | None = None
    pools: str | Sequence[str] | None = None
    entry: str | None = None
    save_stages: PathLike | None = None
    default_threads: int = 1
    shares_weights: bool = False
    dims: Dims | None = None
    """With these, even if there are none, a model file's open dimensions stay open as names."""
    all_sizes: bool = False
    """Whether a run tells its caller every size that depends on data, which explains a failure."""

    def __post_init__(self) -> None:
        threads: Any = self.threads
        if threads is not None:
            if isinstance(threads, bool) or not hasattr(threads, "__index__") or not 1 <= threads <= MAX_THREADS:
                raise Error(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
            object.__setattr__(self, "threads", int(threads))
        pools: Any = self.pools or ()
        if not isinstance(pools, str | list | tuple) or not all(isinstance(pool, str) for pool in pools):
            raise Error(f"pools are written NAME[@DEVICE]:BYTES, in a list or with commas, not as {pools!r}")
        if not isinstance(self.entry, str | None):
            raise Error(f"the entry is a function's name, not {self.entry!r}")

    @property
    def pool_list(self) -> tuple[str, ...]:
        return tuple(self.pools.split(",") if isinstance(self.pools, str) and self.pools else self.pools or ())

    def parsed_target(self) -> Target | None:
        if self.target is None:
            return None
        from ir.target.parsing import parse_target

        return parse_target(self.target)

    def target_json(self) -> str | None:
        target = self.parsed_target()
        return target.to_json() if target else None

    def offloads(self) -> bool:
        return self.target != "llvm" and bool((target := self.parsed_target()) and target.entries)

    def lets_inputs_move(self) -> bool:
        """Whether the target has back ends, and does not say where the inputs are."""
        target = self.parsed_target()
        return bool(target and target.entries and not target.rules.inputs)

    def with_inputs_on(self, devices: Mapping[str, str]) -> Options:
        """`devices` is by input name. Outputs go to the first of them, unless the target says where."""
        target = self.parsed_target()
        assert target is not None
        outputs = target.rules.outputs or {"*": next(iter(devices.values()))}
        rules = replace(target.rules, inputs=dict(devices), outputs=outputs)
        return replace(self, target=replace(target, rules=rules).to_json())
