"""The op for a model's node that Graft lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ir.core.codecs import ELEMENTS, INTS
from ir.core.constraints import tensor
from ir.core.dtypes import to_dtype
from ir.core.fields import attribute, operands, results
from ir.core.kernel import TensorOp
from ir.core.types import I64, UI8
from ir.dialects.nn.base import dialect
from ir.support.errors import RunError
from ir.support.lazy import Array, np
from ir.support.ort import OrtError, Session, missing


@dialect.op("foreign")
class Foreign(TensorOp):
    """The outputs of the ONNX `model` for `inputs`. Only ONNX Runtime computes them, in the interpreter too.

    The model is a node of the kind `op_type`, which Graft refused for `reason`. A run stops if an output is not of
    its result's shape. The outputs at the positions `unsized` have no shape until they are computed. Each of those
    gives a list that starts with as many of its elements as fit, followed by zeros; and its shape, as a further result
    after all the outputs.
    """

    inputs = operands(tensor())
    outputs = results(tensor())
    model = attribute(ELEMENTS)
    op_type = attribute(str)
    reason = attribute(str)
    unsized = attribute(INTS, default=())

    opt_in_fields = ("model",)
    missing_runtime = staticmethod(missing)

    @property
    def output_count(self) -> int:
        return len(self.results) - len(self.unsized)

    def verify(self) -> None:
        if self.model.type.element != UI8 or len(self.model.type.shape) != 1:
            raise self.error(f"expects its model as a list of ui8, got {self.model.type}")
        if list(self.unsized) != [at for at in range(self.output_count) if at in self.unsized]:
            raise self.error("expects 'unsized' to list positions of outputs, in rising order")
        for at, shape in zip(self.unsized, self.results[self.output_count :], strict=True):
            if len(self.results[at].shape) != 1 or len(shape.shape) != 1 or shape.element != I64:
                raise self.error(f"expects a list for the unsized output {at}, and a list of i64 for its shape")

    def evaluate(self, *inputs: Array) -> Array | list[Array]:
        with self._naming_the_node():
            session = Session(self.model.array.tobytes(), inputs)
        found = self.run(session, inputs, [np.empty(each.shape, to_dtype(each.element)) for each in self.results])
        return found[0] if len(found) == 1 else found

    def load(self, threads: int) -> Session:
        """For many runs. The constants are its initializers."""
        with self._naming_the_node():
            return Session(self.model.array.tobytes(), [value.constant for value in self.inputs], threads)

    def run(self, session: Session, inputs: Sequence[Array | None], into: Sequence[Array | None]) -> list[Array]:
        """Fill the arrays `into`, and give all the results. One that has no array there gets a new one."""
        outputs = [
            to_dtype(self.results[at].element) if at in self.unsized or array is None else array
            for at, array in enumerate(into[: self.output_count])
        ]
        with self._naming_the_node():
            found = session.run(inputs, outputs)
            for position, at in enumerate(self.unsized, self.output_count):
                whole, rank = found[at], self.results[position].shape[0]
                if whole.ndim != rank:
                    raise OrtError(
                        f"ONNX Runtime gave output {at} the shape {list(whole.shape)}, not one of rank {rank}"
                    )
                found[at] = _filled(into[at], whole.reshape(-1))
                found.append(_filled(into[position], np.array(whole.shape, np.int64)))
        return found

    @contextmanager
    def _naming_the_node(self) -> Iterator[None]:
        try:
            yield
        except OrtError as failure:
            raise RunError(f"{self.location.describe() or self.name}: {self.op_type}: {failure}") from None


def _filled(room: Array | None, elements: Array) -> Array:
    if room is None:
        return elements
    room[: elements.size], room[elements.size :] = elements[: room.size], 0
    return room
