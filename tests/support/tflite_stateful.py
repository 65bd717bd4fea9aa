"""Small TFLite models with states, subgraphs and detectors' last steps."""

from functools import partial

import numpy as np


def lstm(m, shape=(2, 5, 11), time_major=False, clip=0.0, weights=None, **options):
    x, units, is_float = m.input(shape), 7, m.dtype == np.float32
    scale = None if is_float else 2 / np.iinfo(m.dtype).max / 2
    hidden = m.tensor((shape[time_major], units), scale=scale, is_variable=True)
    hidden.zero_point //= 8
    cell = m.tensor(hidden.shape, np.float32 if is_float else np.int16, None if is_float else 2**-13, is_variable=True)
    inputs = [m.weights((units, shape[2]), 0.3, dtype=weights) for _ in range(4)]
    recurrent = [m.weights((units, units), 0.8, dtype=weights) for _ in range(4)]
    operands = [x, *inputs, *recurrent, *[None] * 3, *(m.bias(units, x, each) for each in inputs), None, None]
    options = {"FusedActivationFunction": "TANH", "TimeMajor": time_major, "CellClip": clip, **options}
    y = m.like(hidden, (*shape[:2], units))
    return m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", [*operands, hidden, cell, *[None] * 4], y, **options)


def svdf(m, memory=None, weights=None, **options):
    x, memory = m.input((2, 13)), memory or m.dtype
    # Releases of TFLite Micro differ on a state of bytes that saturates, so this one has room.
    room = {"scale": 0.25, "zero_point": 9} if memory == np.int8 else {}
    state = m.tensor((2, 5 * 12), memory, is_variable=True, **room)
    features, times = m.weights((12, 13), 0.2, dtype=weights), m.weights((12, 5), 0.5, dtype=weights or memory)
    operands = [x, features, times, m.bias(6, state, times), state]
    m.op("SVDF", operands, m.tensor((2, 6)), Rank=2, FusedActivationFunction="RELU", **options)


def _first_value(m, name, like):
    number, first = m.subgraph()
    value = first.constant(first.sample(like.shape), scale=like.scale, zero_point=like.zero_point)
    first.op("ASSIGN_VARIABLE", [first.handle(name), value], [])
    m.op("CALL_ONCE", [], [], InitSubgraphIndex=number)


def stream(m, has_first_value=True):
    """A convolution over the last frames, as microWakeWord has."""
    x = m.input((1, 2, 1, 6))
    past = m.like(x, (1, 3, 1, 6))
    if has_first_value:
        _first_value(m, "frames", past)
    handle = m.handle("frames")
    m.op("READ_VARIABLE", [handle], past)
    frames = m.op("CONCATENATION", [past, x], m.like(x, (1, 5, 1, 6)), Axis=1)
    latest = m.op("SLICE", [frames, m.integers([0, 2, 0, 0]), m.integers(past.shape)], m.like(past))
    m.op("ASSIGN_VARIABLE", [handle, latest], [])
    m.conv(frames, 9, (5, 1), padding="VALID")


def _accumulate(m, x):
    handle = m.handle("total")
    total = m.op("READ_VARIABLE", [handle], m.like(x))
    m.op("ASSIGN_VARIABLE", [handle, m.op("SUB", [x, total], m.like(x), FusedActivationFunction="NONE")], [])


def _alike(graph, x):
    return graph.input(x.shape, x.dtype, x.scale, x.zero_point)


def _branch(m, writes=False):
    x, numbers = m.input((3, 8)), []
    if writes:
        _first_value(m, "total", x)
    for kind in ("ADD", "MUL"):
        number, branch = m.subgraph()
        given = _alike(branch, x)
        if writes and kind == "ADD":
            _accumulate(branch, given)
        branch.op(kind, [given, given], branch.like(x), FusedActivationFunction="NONE")
        numbers.append(number)
    turns = iter([True, False, True] * 9)
    condition = m.input((1,), np.bool_, sample=lambda: [next(turns)])
    y = m.op("IF", [condition, x], m.like(x), ThenSubgraphIndex=numbers[0], ElseSubgraphIndex=numbers[1])
    if writes:
        m.binary("ADD", y, m.op("READ_VARIABLE", [m.handle("total")], m.like(x)))


def _loop(m, writes=False):
    """Applies a layer as often as an input says."""
    x, limit = m.input((2, 8)), m.input((), np.int32, sample=lambda: m.random.integers(4))
    if writes:
        _first_value(m, "total", x)
    (tested, test), (repeated, body), state = m.subgraph(), m.subgraph(), [m.integers(0), limit, x]
    test.op("LESS", [_alike(test, each) for each in state][:2], test.tensor((), np.bool_))
    count, most, given = (_alike(body, each) for each in state)
    if writes:
        _accumulate(body, given)
    y = body.dense(given, 8)
    y.scale, y.zero_point = x.scale, x.zero_point
    if y.scale:
        body.operators[-1][1][2].scale = body.operators[-1][1][1].scale * x.scale
    following = body.op("ADD", [count, body.integers(1)], body.like(count), FusedActivationFunction="NONE")
    body.outputs = [following, most, y]
    *_, y = m.op("WHILE", state, [m.like(each) for each in state], CondSubgraphIndex=tested, BodySubgraphIndex=repeated)
    m.binary("ADD", y, m.op("READ_VARIABLE", [m.handle("total")], m.like(x)) if writes else x)


def circular_buffers(m, period=1):
    x = m.input((1, 1, 1, 6))
    frames = m.tensor((1, 3, 1, 6), scale=x.scale, zero_point=x.zero_point, is_variable=True)
    x = m.conv(m.op("CIRCULAR_BUFFER", [x], frames, cycles_max=period), 5, (3, 1), padding="VALID")
    frames = m.tensor((1, 2, 1, 5), scale=x.scale, zero_point=x.zero_point, is_variable=True)
    m.conv(m.op("CIRCULAR_BUFFER", [x], frames, cycles_max=1), 8, (2, 1), padding="VALID")


def detector(m, is_regular=False, threshold=0.2, classes_per_box=1):
    centres, sizes = m.random.uniform(0.3, 0.7, (60, 2)), m.random.uniform(0.2, 0.4, (60, 2))
    anchors = np.concatenate([centres, sizes], 1)
    if m.dtype == np.float32:
        anchors = m.constant(anchors.astype(np.float32))
    else:
        anchors = m.constant((anchors * 255).astype(m.dtype), scale=1 / 255, zero_point=0)
    options = {"max_detections": 8, "max_classes_per_detection": classes_per_box, "detections_per_class": 3}
    options |= {"use_regular_nms": is_regular, "nms_score_threshold": threshold, "nms_iou_threshold": 0.3}
    options |= {"num_classes": 4, "y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0}
    rows = 8 * classes_per_box
    outputs = [m.tensor(shape, np.float32) for shape in ((1, rows, 4), (1, rows), (1, rows), (1,))]
    m.op("TFLite_Detection_PostProcess", [m.input((1, 60, 4)), m.input((1, 60, 5)), anchors], outputs, **options)


STATEFUL = {
    "lstm": lstm,
    "lstm_time_major": partial(lstm, time_major=True, clip=0.7),
    "lstm_one_step": partial(lstm, shape=(1, 1, 20)),
    "svdf": svdf,
    "svdf_int16_memory": partial(svdf, memory=np.int16),
    "stream": stream,
    "stream_from_zero": partial(stream, has_first_value=False),
    "circular_buffers": circular_buffers,
    "if": _branch,
    "if_with_variable": partial(_branch, writes=True),
    "while": _loop,
    "while_with_variable": partial(_loop, writes=True),
    "detector": detector,
    "detector_regular": partial(detector, is_regular=True),
    "detector_few": partial(detector, is_regular=True, threshold=2.0),
}
