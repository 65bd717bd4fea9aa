"""Writes small ONNX models. Shapes come from ONNX's own inference, so they owe nothing to the importer."""

from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import ir
from ir.importers.onnx import import_model
from ir.passes.canonicalize import Canonicalize
from ir.rewrite import manager


class Edge(NamedTuple):
    name: str
    shape: tuple
    dtype: np.dtype

    @property
    def info(self):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)


class Graph:
    """`g.Relu(x)` adds a node. Arrays and lists among its inputs become initializers."""

    def __init__(self, opset=21, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], {}, {}
        self.skipped = 0
        """How many nodes have moved into subgraphs, taking their numbered names along."""

    def normal(self, *shape, dtype=np.float32):
        return self.random.standard_normal(shape).astype(dtype)

    def input(self, array):
        """An input, which `feeds` gives the value `array`."""
        array = np.asarray(array)
        self.inputs.append(Edge(f"x{len(self.inputs)}", array.shape, array.dtype))
        self.feeds[self.inputs[-1].name] = array
        return self.inputs[-1]

    def constant(self, array):
        array = np.asarray(array, np.float32 if type(array) is float else None)
        name = f"w{len(self.initializers)}"
        self.initializers[name] = numpy_helper.from_array(array, name)
        return Edge(name, array.shape, array.dtype)

    def node(self, op, *operands, outputs=1, **attributes):
        edges = [each if each is None or isinstance(each, Edge) else self.constant(each) for each in operands]
        name = f"{op.lower()}_{len(self.nodes) + self.skipped}"
        names = [name + f"_{position}" * (outputs > 1) for position in range(outputs)]
        node = helper.make_node(op, [edge.name if edge else "" for edge in edges], names, name, **attributes)
        given = [edge for edge in edges if edge]
        small = {e.name: self.initializers[e.name] for e in given if e.name in self.initializers and len(e.shape) < 2}
        schema = onnx.defs.get_schema(op, self.opset)
        types = onnx.shape_inference.infer_node_outputs(schema, node, {e.name: e.info.type for e in given}, small)
        self.nodes.append(node)
        results = [_edge(name, types[name].tensor_type) for name in names]
        return results[0] if outputs == 1 else results

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attributes: self.node(op, *operands, **attributes)

    def model(self, *outputs):
        infos = [[edge.info for edge in edges] for edges in (self.inputs, outputs)]
        graph = helper.make_graph(self.nodes, "graph", *infos, self.initializers.values())
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)


def _edge(name, type):
    return Edge(name, tuple(size.dim_value for size in type.shape.dim), helper.tensor_dtype_to_np_dtype(type.elem_type))


def run_peer(model, feeds, optimise=False):
    """ONNX Runtime's outputs, in order. `model` is a message or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def run_both(model, feeds):
    """The interpreter's outputs for the model as it was imported, and the JIT's."""
    module = import_model(model)
    return list(ir.interpret(module, feeds).values()), list(ir.compile(module, threads=1).run(feeds).values())


def check(g, *outputs, expected=None, tolerance=1e-5):
    """The interpreter and the JIT must give `expected`, or by default what ONNX Runtime does."""
    model = g.model(*outputs)
    expected = run_peer(model, g.feeds) if expected is None else expected
    for who, results in zip(("interpreter", "JIT"), run_both(model, g.feeds), strict=True):
        for edge, found, wanted in zip(outputs, results, expected, strict=True):
            assert (found.shape, found.dtype) == (np.shape(wanted), edge.dtype), f"{who}: {edge.name}"
            if found.dtype.kind in "biu":
                np.testing.assert_array_equal(found, wanted, f"{who}: {edge.name}")
            else:
                np.testing.assert_allclose(
                    found.astype("f8"), wanted, tolerance, tolerance, err_msg=f"{who}: {edge.name}"
                )


def canonical_ops(model):
    """The model's ops after `canonicalize`, without its constants."""
    module = import_model(model)
    Canonicalize().run(module)
    return [op for op in module.walk() if op.name.startswith(("nn.", "scf.")) and op.name != "nn.constant"]


def host_kernels(model):
    """The generator of each kernel that the model gets on this CPU."""
    module = import_model(model)
    manager.run(module, "builtin.module(canonicalize,partition{target=llvm},place-devices,compile-regions,fuse)")
    return [op.kernel for op in module.walk() if op.name == "nn.fused"]
