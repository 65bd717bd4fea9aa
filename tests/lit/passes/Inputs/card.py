"""A simulated card with memory of its own, whose back end takes adds, products and relu(matmul)."""

from ir import api


class Card(api.Device):
    name = "card"
    own_memory = True
    alignment = 32

    def allocate(self, size): ...
    def free(self, memory): ...
    def copy_in(self, memory, offset, source): ...
    def copy_out(self, destination, memory, offset): ...
    def copy(self, memory, offset, source, source_offset, size): ...
    def wait(self): ...


def is_f32(match):
    return None if match.result.element == api.types.F32 else api.Miss("only f32")


class CardBackend(api.Backend):
    name = "card"
    device = Card
    pools = ("sram",)
    patterns = (
        api.pattern("gemm_relu", api.nn.Relu, api.nn.MatMul),
        api.pattern("binary", api.nn.Add | api.nn.Mul, check=is_f32),
    )

    def codegen(self, region):
        for step in region.steps:
            for value in (*step.inputs, step.result):
                region.buffer(value)
        return api.PythonFunction(lambda *buffers: None)
