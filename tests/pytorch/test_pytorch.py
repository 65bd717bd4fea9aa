"""PyTorch's models by both routes. One file, since importing PyTorch and its exporter takes seconds."""

import io
import pickle
import re
import subprocess
import sys
import warnings
from collections import OrderedDict
from functools import partial

import numpy as np
import pytest

import ir
from ir.tools import import_model, run

pytestmark = pytest.mark.xdist_group("pytorch")

PLUGIN = '''
from ir import api


class Marked(api.Backend):
    """Its ReLU has a floor of 7, which shows where it has run."""

    name = "marked"
    patterns = (api.pattern("floor7", api.nn.Relu),)

    def codegen(self, region):
        floor7 = """static void floor7(int n, const float *x, float *y)
            { for (int i = 0; i < n; i++) y[i] = x[i] < 7 ? 7 : x[i]; }\\n"""
        calls = [f"floor7({step.inputs[0].shaped.count}, {step.c_arguments});" for step in region.steps]
        return api.CSource(floor7 + region.c_function(calls))
'''


@pytest.fixture
def torch():
    pytest.importorskip("onnxscript", reason="needs the 'torch' extra")
    torch = pytest.importorskip("torch", reason="needs the 'torch' extra")
    torch.manual_seed(0)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "Graft leaves|some weights")
        yield torch


@pytest.fixture
def module(torch):
    """Makes a module of a function, whose first argument is the module, and of its layers."""

    def make(forward, **layers):
        made = type("Made", (torch.nn.Module,), {"forward": forward})()
        for name, layer in layers.items():
            setattr(made, name, layer)
        return made.eval()

    return make


@pytest.fixture
def network(torch, module):
    nn = torch.nn
    block = module(
        lambda self, x: self.act(self.bn(self.conv(x)) + x),
        conv=nn.Conv2d(4, 4, 3, padding=1),
        bn=nn.BatchNorm2d(4),
        act=nn.ReLU(),
    )
    block.bn.running_mean.normal_()
    return nn.Sequential(OrderedDict(layer1=nn.Sequential(block), flat=nn.Flatten(), fc=nn.Linear(64, 3))).eval()


@pytest.fixture
def compilations(monkeypatch):
    """The models that the back end makes."""
    from ir.driver.dynamo import frozen

    models = []
    monkeypatch.setattr(frozen, "compile", lambda *given: models.append(ir.compile(*given)) or models[-1])
    return models


def same(found, wanted, tolerance=1e-5):
    assert tuple(found.shape) == tuple(wanted.shape)
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def names_in(model):
    return {name for op in model.report["ops"] for name in (op["name"], *op.get("folded", ()))}


def test_importing_graft_does_not_import_pytorch():
    code = "import ir, sys; ir.compile, ir.load, ir.quantize; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_module_keeps_its_layers_names(torch, network, capfd):
    x = torch.randn(2, 4, 4, 4)
    loaded = ir.load(network, example_inputs=(x,))
    wanted = network(x)
    network.fc.weight.zero_()
    model = ir.compile(loaded)
    same(model.run({"input": x})["output"], wanted)
    assert names_in(model) == {"layer1.0.conv", "layer1.0.bn", "layer1.0.add", "layer1.0.act", "flat", "fc"}
    assert capfd.readouterr() == ("", "")
    for selector in ("layer1.*", "layer1", "layer1.0.conv"):
        text = str(ir.quantize(loaded, scheme="int8", samples=[{"input": x}], keep_float=selector))
        assert re.search(r"nn.conv .*xf32> loc", text) and re.search(r"nn.matmul .*xi32> loc", text)


def test_nested_and_keyword_arguments(torch, module):
    def forward(self, X, pair, scale=1, unused=None, *, h):
        total = X * scale + pair["a"] - pair["b"][0]
        return {"total": total, "h": h + 1, "more": (None, X, total)}

    x = torch.randn(3)
    model = ir.compile(module(forward), example_inputs={"h": x, "X": x, "pair": {"a": x, "b": [x.numpy()]}, "scale": 2})
    assert [port.name for port in model.inputs] == ["X", "pair.a", "pair.b.0", "h"]
    outputs = {
        name: value.tolist()
        for name, value in model.run({port.name: [n] * 3 for n, port in enumerate(model.inputs, 1)}).items()
    }
    assert outputs == {"total": [1] * 3, "output.h": [5] * 3, "more.1": [1] * 3, "more.2": [1] * 3}


def test_dynamic_dimensions(torch, module, tmp_path, capsys):
    def forward(self, x, past):
        return {"y": self.fc(x), "present": torch.cat([past, x], 1)}

    net, Dim = module(forward, fc=torch.nn.Linear(4, 2)), torch.export.Dim
    batch = Dim("batch", max=8)
    shapes = ({0: batch, 1: Dim("new")}, {0: batch, 1: Dim("old")})
    program = torch.export.export(net, (torch.ones(2, 3, 4), torch.ones(2, 5, 4)), dynamic_shapes=shapes)
    model = pickle.loads(pickle.dumps(ir.compile(program)))
    assert [port.shape for port in model.inputs] == [("batch", "new", 4), ("batch", "old", 4)]
    for size in (1, 8):
        x = torch.randn(size, 7, 4)
        same(model(x, x[:, :0])[0], net.fc(x))
    assert "compiled for" not in repr(model)
    with pytest.raises(ir.Error, match="'batch' must be at most 8, but is 9"):
        model(torch.ones(9, 1, 4), torch.ones(9, 1, 4))
    with pytest.raises(ir.Error, match=r"'batch' was exported for 0 to 8, so it cannot take \(1, 9\)"):
        ir.compile(program, dims={"batch": (1, 9)})
    with pytest.raises(ir.Error, match="makes dimension 'batch' 9"):
        ir.compile(program, shapes={"x": (9, 1, 4)})
    carrying = ir.compile(program, carry={"present": "past"}, dims={"new": (1, 7)})
    same(carrying(x), net.fc(x))
    assert carrying.carried == ("past",)

    torch.export.save(program, saved := io.BytesIO())
    (path := tmp_path / "no_extension").write_bytes(saved.getvalue())
    assert import_model.main([str(path), "--dim", "x_0=1,2"]) == 0
    assert 'loc("fc")' in capsys.readouterr().out
    assert (
        run.main(
            [str(path), "--random-inputs", "--shape", "x=2x3x4", "--shape", "past=2x1x4", "--check", "--per-layer"]
        )
        == 0
    )
    same(ir.interpret(saved.getvalue(), {"x": x, "past": x})["y"], net.fc(x))


def test_a_generous_max_reserves_no_memory(torch, module):
    net = module(lambda self, x: x.softmax(1) @ x.T @ x)
    shapes = ({0: torch.export.Dim("rows", max=10**6), 1: torch.export.Dim("columns", max=8)},)
    model = ir.compile(torch.export.export(net, (torch.ones(3, 4),), dynamic_shapes=shapes))
    same(model(x := torch.rand(5, 8)), net(x))
    assert "compiled for" not in repr(model)
    with pytest.raises(ir.Error, match="columns is at most 8"):
        model(torch.ones(1, 9))


@pytest.mark.filterwarnings("error:.*will not be checked")
def test_sizes_that_would_take_another_branch_are_refused(torch, module):
    def forward(self, x, *y):
        return x.sum() + y[0].sum() if x.numel() % 4 == 0 and x.numel() != 12 else -x.sum()

    Dim = torch.export.Dim
    shapes = ({0: Dim.AUTO}, ({0: 2 * Dim("half") + 1},))
    program = torch.export.export(module(forward), (torch.ones(8), torch.ones(7)), dynamic_shapes=shapes)
    torch.export.save(program, saved := io.BytesIO())
    model = ir.compile(saved.getvalue())
    assert model(torch.ones(4), torch.ones(5)) == 9
    for x, y, reason in ((6, 5, r"x_0 % 4\) == 0"), (12, 5, "x_0 != 12"), (4, 6, "axis 0 of input 'y_0'")):
        with pytest.raises(ir.Error, match=f"exported only for sizes where .*{reason}"):
            model(torch.ones(x), torch.ones(y))


def test_what_cannot_be_compiled_is_one_clear_line(torch, module, capfd):
    nn, x = torch.nn, torch.ones(2, 2)
    counter = module(lambda self, x: x + self.steps.add_(1), steps=nn.Buffer(torch.zeros(1)))
    cases = {
        "layer '1' is in training mode": nn.Sequential(nn.ReLU(), nn.Dropout()),
        "layer '0' is in training mode": nn.Sequential(nn.BatchNorm1d(2)),
        "changes its own 'steps'": counter,
        "changes its input 'x' in place": module(lambda self, x: x.add_(1)),
        "output 'output.1' is the constant 2": module(lambda self, x: (x + 1, len(x))),
        "output 'output' is complex": module(lambda self, x: torch.fft.fft(x)),
        r"test_pytorch.py:\d+: Could not guard on data-dependent": module(lambda self, x: x if x.sum() > 0 else -x),
        r"node 'inner'.* no ONNX form for prims.digamma": nn.Sequential(
            OrderedDict(inner=module(lambda self, x: x.digamma()))
        ),
        "cannot translate divisor_override=3": module(lambda self, x: nn.AvgPool2d(2, divisor_override=3)(x[None])),
        "as_strided takes only a contiguous": module(lambda self, x: x.t().as_strided([2], [1])),
        "do not suit Bilinear.forward: missing .* 'input2'": nn.Bilinear(2, 2, 2),
    }
    for message, net in cases.items():
        with pytest.raises(ir.Error, match=message) as failure:
            ir.load(net, example_inputs=x)
        assert "\n" not in str(failure.value)
    with pytest.raises(ir.Error, match="needs example inputs"):
        ir.compile(counter)
    torch.save({"weight": x}, checkpoint := io.BytesIO())
    with pytest.raises(ir.Error, match=r"not a \.pt2 file"):
        ir.compile(checkpoint.getvalue())
    with pytest.raises(ir.Error, match="truncated"):
        ir.compile(checkpoint.getvalue()[:100])
    assert capfd.readouterr() == ("", "")


def test_ops_that_the_exporter_mistranslates(torch, module):
    F = torch.nn.functional

    def forward(self, x, mask, special):
        attend = F.scaled_dot_product_attention
        return (
            attend(x, x, x, mask),
            attend(x[:, :2], x[:2], x[2:], is_causal=True, scale=0.3, enable_gqa=True),
            F.cross_entropy(x[0], torch.tensor([0, 1, 4]), label_smoothing=0.2),
            *(function(special) for function in (F.logsigmoid, torch.log1p, torch.expm1, torch.sign)),
        )

    mask = torch.tensor([[True, False, True], [False] * 3, [True] * 3])
    special = torch.tensor([-torch.inf, -200, -1, -0.7, -1e-9, 0, 1e-30, 1e-3, 0.99, 1, 50, torch.inf, torch.nan])
    with torch.inference_mode():
        net, inputs = module(forward, unused=torch.nn.Linear(1, 1)), (torch.randn(4, 3, 5), mask, special)
    outputs = zip(ir.compile(net, example_inputs=inputs)(*inputs), net(*inputs), strict=True)
    for at, (found, wanted) in enumerate(outputs):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6 if at < 2 else 1e-37)


def agrees_on_all_pairs(torch, module, values, functions, tolerance=0.0):
    inputs = values.repeat_interleave(len(values)), values.repeat(len(values))
    net = module(lambda self, a, b: [function(a, b) for function in functions])
    for at, pair in enumerate(zip(ir.compile(net, example_inputs=inputs)(*inputs), net(*inputs), strict=True)):
        np.testing.assert_allclose(*pair, rtol=tolerance, atol=0, strict=True, err_msg=f"function {at}")


def test_special_floats(torch, module):
    values = torch.tensor([0, -0.0, 0.1, -0.1, 1, -1, 2.5, 200, -200, torch.inf, -torch.inf, torch.nan])
    functions = [
        *(torch.remainder, torch.floor_divide, torch.atan2, torch.logaddexp, torch.xlogy, torch.heaviside),
        lambda a, b: torch.div(a, 0.1, rounding_mode="floor"),
        lambda a, b: torch.div(a, b, rounding_mode="trunc"),
        lambda a, b: 7 % b + 7 // b,
        lambda a, b: a.signbit(),
        lambda a, b: torch.stack([a, b, a]).sort(dim=0, descending=True, stable=True).indices,
    ]
    agrees_on_all_pairs(torch, module, values, functions, 1e-5)


def test_integers_keep_all_their_bits(torch, module):
    functions = [
        lambda a, b: torch.div(a, b, rounding_mode="floor"),
        lambda a, b: torch.div(a, b, rounding_mode="trunc"),
        lambda a, b: a % b + a // -3 + 100 // b + a.floor() + a.round(),
        lambda a, b: (a >> (b & 7)) ^ (a << (b & 7)),
        lambda a, b: a.to(torch.int8) // 0.7,
        lambda a, b: (a - b).to(torch.int8).isfinite(),
        lambda a, b: (a > 0) + (b > 0),
    ]
    agrees_on_all_pairs(torch, module, torch.tensor([1, -1, 2, 7, -7, 2**24 + 1, -(2**61) - 1]), functions)


def test_doubles_keep_all_their_digits(torch, module):
    F = torch.nn.functional
    functions = [
        lambda a, b: a * 0.1 + 1e-12,
        lambda a, b: torch.where(a > b, a.clamp(max=0.7), 1e300),
        lambda a, b: torch.add(torch.full_like(a, 0.3), b, alpha=0.7),
        lambda a, b: F.leaky_relu(a) * F.selu(b) * F.hardsigmoid(a) * a.abs().log2() * b.deg2rad(),
    ]
    agrees_on_all_pairs(torch, module, torch.tensor([-2.3, 0.4, 1.9], dtype=torch.float64), functions, 1e-14)


def test_a_model_reads_what_a_tensor_stands_for(torch, module):
    model = ir.compile(module(lambda self, x: x + 1), example_inputs=torch.ones(1))
    assert model(torch.tensor([1 + 3j]).conj().imag) == -2
    assert model(torch.ones(1, requires_grad=True)) == 2
    with pytest.raises(ir.Error, match="meta"):
        model(torch.ones(1, device="meta"))


def test_compile_follows_sizes_and_keeps_strides(torch, network, compilations, capsys):
    block = network.layer1
    fast = torch.compile(block, backend="graft", options={"explain": True})
    for batch in (2, 3, 5):
        x = torch.randn(batch, 4, 4, 4).to(memory_format=torch.channels_last)
        same(fast(x), block(x))
        assert fast(x).stride() == block(x).stride()
    assert [len(model.inputs) for model in compilations] == [1, 1]
    assert "0.conv " in capsys.readouterr().out


def test_compile_assumes_what_held_of_the_first_sizes(torch, compilations):
    torch.compile(lambda x: x.sum(1, keepdim=True).squeeze() + 1, backend="graft", dynamic=True)(torch.ones(3, 4))
    assert [len(port.shape) for port in compilations[0].outputs] == [1]


def test_compile_takes_the_fast_paths_of_transformer_layers(torch, module, compilations):
    def forward(self, x, padding, causal):
        x = self.before(self.after(x, src_key_padding_mask=padding), causal)
        return self.attention(x, x, x, key_padding_mask=padding)

    layer = partial(torch.nn.TransformerEncoderLayer, 8, 2, 4, batch_first=True)
    attention = torch.nn.MultiheadAttention(8, 2, batch_first=True)
    net = module(forward, after=layer(), before=layer(norm_first=True, activation="gelu"), attention=attention)
    for parameter in net.parameters():
        parameter.normal_(std=0.5)
    inputs = torch.randn(2, 3, 8), torch.eye(2, 3).bool(), torch.ones(3, 3).triu(1).bool()
    for pair in zip(torch.compile(net, backend="graft")(*inputs), net(*inputs), strict=True):
        same(*pair)
    assert {"after", "before", "attention"} <= names_in(compilations[0])


def test_compile_sees_weights_change(torch, module, compilations):
    def make():
        return module(forward, fc=torch.nn.Linear(64, 64), shift=torch.nn.Buffer(torch.randn(64)))

    def forward(self, x):
        return self.fc(x) + self.shift

    first, x = make(), torch.randn(1, 64)
    second = type(first)()
    second.fc, second.shift = torch.nn.Linear(64, 64), torch.nn.Buffer(torch.randn(64))
    pairs = [(net.eval(), torch.compile(net, backend="graft")) for net in (first, second)]

    def check():
        for net, fast in pairs:
            same(fast(x), net(x))

    bias = first.fc.bias.detach().numpy()
    check(), check(), first.fc.weight.data_ptr(), check()
    assert len(compilations) == 2
    for change in (
        lambda: first.fc.weight[3, 5].add_(1),
        lambda: first.fc.weight.data[3, 5].add_(1),
        lambda: bias.fill(3),
        lambda: setattr(first.shift, "data", torch.randn(64)),
    ):
        change(), check()
    assert [len(model.inputs) for model in compilations] == [1] * 6
    with pytest.warns(UserWarning, match="keep changing"):
        for _ in range(5):
            first.fc.weight.mul_(0.5), check()
    assert [len(model.inputs) for model in compilations[6:]] == [2, 2]


def test_two_graphs_see_a_write_to_weights_wherever_they_lie(torch, tmp_path, compilations):
    torch.save(torch.ones(64, 64), tmp_path / "weight.pt")
    array = np.ones((64, 64), np.float32)
    mapped, borrowed = map(torch.nn.Parameter, (torch.load(tmp_path / "weight.pt", mmap=True), torch.from_numpy(array)))
    functions = [lambda x: x @ mapped, lambda x: x @ mapped + x @ borrowed]
    pairs, x = [(each, torch.compile(each, backend="graft")) for each in functions], torch.ones(64)
    for change in (list, lambda: mapped.data[3, 5].add_(1), lambda: array[3, 5:6].fill(7), list):
        change()
        for function, fast in pairs:
            same(fast(x), function(x))
    assert len(compilations) == 5 and torch._C._is_cow_tensor(mapped)


def test_compile_without_freezing_reads_every_weight(torch, compilations):
    net, x = torch.nn.Linear(64, 64), torch.ones(1, 64)
    fast = torch.compile(net, backend="graft", options={"freezing": False})
    fast(x)
    net.weight.data[3, 5] = 9
    same(fast(x), net(x))
    assert len(compilations) == 1


def test_compile_keeps_mutation_and_aliasing(torch):
    def step(cache, x):
        cache[1] += x
        y = (x * 2).relu_()
        return cache[1], y, y.view(2, 2).t(), x.add_(1)

    fast, outcomes = torch.compile(step, backend="graft"), []
    for function in (step, fast):
        cache, x = torch.zeros(2, 8)[:, ::2], torch.arange(-1.0, 3)
        row, y, square, also_x = function(cache, x)
        row += 10
        y += 100
        assert also_x is x
        outcomes.append([each.tolist() for each in (cache, x, square)])
    assert outcomes[0] == outcomes[1]
    assert torch.compile(lambda x: x[1:], backend="graft")(x)._base is x
    x.resize_(100)
    memory = torch.ones(2, 8)
    with pytest.warns(UserWarning, match="shares its memory"):
        fast(memory[:, ::2], memory[0, :4])
    assert memory.tolist() == [[2] * 4 + [1] * 4, [2, 1] * 4]


def test_compile_takes_numbers_that_vary(torch, compilations):
    def window(x, start, scale, epsilon=0.5):
        return torch.layer_norm(x[start : start + 3], [3], eps=epsilon) * scale, x.size(0) + start

    fast = torch.compile(window, backend="graft", dynamic=True)
    for length, start, scale in ((8, 2, 0.5), (9, 3, 1.5), (12, 5, -2.0)):
        x = torch.randn(length)
        found, number = fast(x, start, scale)
        same(found, window(x, start, scale)[0])
        assert number == length + start
    assert [len(model.inputs) for model in compilations] == [2, 3]


def test_compile_under_autocast(torch):
    net, x = torch.nn.Linear(8, 8), torch.randn(2, 8).bfloat16()
    with torch.autocast("cpu"), torch.inference_mode():
        found, wanted = torch.compile(net, backend="graft")(x), net(x)
    assert found.dtype == wanted.dtype == torch.bfloat16
    same(found.float(), wanted.float(), 2e-2)

    def partly(x):
        with torch.autocast("cpu"), torch.no_grad():
            y = x @ x
        return y.float() + x @ x

    x = torch.full((1, 1), 1 + 2**-10)
    with torch.enable_grad():
        same(torch.compile(partly, backend="graft")(x), partly(x))


def test_compile_warns_once_and_leaves_graphs_to_pytorch(torch):
    def broken(x):
        x = x * 2
        torch._dynamo.graph_break()
        return x * 3

    cases = {
        "needs gradients": (broken, torch.ones(2, requires_grad=True)),
        "no ONNX form for prims.digamma": (lambda x: x.digamma(), torch.ones(2)),
        "random numbers": (lambda x: x + torch.rand(2), torch.ones(2)),
        "draws random": (
            lambda x: torch.cond(x.sum() > 0, lambda x: x + torch.rand(2), lambda x: -x, [x]),
            torch.ones(2),
        ),
        "as_strided": (lambda x: x.as_strided([2], [1], 0) + 1, torch.arange(4.0)[2:]),
        "training mode": (lambda x: torch.nn.functional.dropout(x), torch.ones(2)),
        "leaves gradients": (lambda x: (torch.set_grad_enabled(False), x + 1)[1], torch.ones(2)),
        "tensor on meta": (lambda x: torch.ones(2) + len(x + 1), torch.ones(2, device="meta")),
    }
    for reason, (function, x) in cases.items():
        fast = torch.compile(function, backend="graft")
        with torch.enable_grad(), pytest.warns(UserWarning) as caught:
            results = [(torch.manual_seed(1), each(x))[1] for each in (fast, fast, function)]
        (warning,) = (each for each in caught if each.category is UserWarning)
        assert reason in str(warning.message) and warning.filename == __file__
        assert torch.equal(results[1], results[2]) and results[1].requires_grad == x.requires_grad


def test_a_target_does_not_make_a_lacking_op_an_error(torch):
    fast = torch.compile(lambda x: x.sort().values, backend="graft", options={"target": "llvm"})
    with pytest.warns(UserWarning, match="leaves a graph"):
        assert fast(torch.tensor([True, False])).tolist() == [False, True]


def test_compile_refuses_bad_options(torch):
    cases = {"did you mean 'target'": {"targt": "c"}, "'acme'": {"target": "acme"}, "threads must be": {"threads": 0}}
    for message, options in cases.items():
        with pytest.raises(ir.Error, match=message), torch.enable_grad():
            torch.compile(lambda x: x + 1, backend="graft", options=options)(torch.ones(2, requires_grad=True))


def test_a_plugin_is_a_pytorch_back_end(torch, module, tmp_path):
    def inner(self, x):
        x = self.first(x)
        torch._dynamo.graph_break()
        return x + self.second(x - 1)

    block = module(inner, first=torch.nn.ReLU(), second=torch.nn.ReLU())
    net = module(lambda self, x: self.block(x), block=block)
    (plugin := tmp_path / "marked.py").write_text(PLUGIN)
    target = {
        "kind": "composite",
        "devices": ["marked"],
        "pins": {"block.second": "marked"},
        "exclude": ["block.first"],
    }
    fast = torch.compile(net, backend="graft", options={"target": target, "plugins": [plugin]})
    assert fast(torch.tensor([-1.0, 2, 10])).tolist() == [7, 9, 19]
    with pytest.raises(ir.Error, match=r"'block\.frist' matches no node.*'block\.first'"):
        torch.compile(net, backend="graft", options={"target": target | {"exclude": ["block.frist"]}})(torch.ones(3))
