"""The report as a page."""

import random
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from support.accelerators import backend, graph, lowered, report_after_placing

import ir
from ir import api
from ir.analysis.html import render
from ir.analysis.html.chart import chart, live_bytes
from ir.analysis.html.layout import Layout
from ir.analysis.report import report_of
from ir.support.plugins import temporary_plugin

NAME = "<script>alert('a&b')</script>"
TEXT = f"""func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {{
  %a = nn.softmax %x {{axis = 0}} : (tensor<64xf32>) -> tensor<64xf32> loc("{NAME}")
  %v = mem.view %a : (tensor<64xf32>) -> tensor<64xf32>
  %y = nn.neg %v : (tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}}"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def report():
    return ir.compile(ir.parse(TEXT), threads=1).report


def test_names_stay_text_and_nothing_is_fetched(report):
    report["ops"][0]["declined"] = [{"backend": NAME, "reason": NAME}]
    report["copies"] = [{"value": NAME, "from": "cpu:0", "to": NAME, "bytes": 4096}]
    report["profile"] = [{"name": NAME, "kernel": NAME, "calls": 1, "seconds": 0.002, "gflops": 0}]
    page = Page(render(report))
    assert page.texts.count(NAME) >= 8
    assert {"Memory", "Ops", "Copies", "Profile", "4,096", "2.000"} <= set(page.texts)
    assert not {tag for tag, _ in page.tags} & {"script", "link", "img", "iframe"}
    assert all("src" not in given and given.get("href", "#").startswith("#") for _, given in page.tags)


def test_the_chart_has_each_buffer_and_the_peak(report):
    (pool,) = report["pools"]
    page = Page(chart(pool).source)
    assert sum(tag == "rect" for tag, _ in page.tags) == len(pool["buffers"])
    assert max(live_bytes(pool["buffers"])) == pool["lower_bound"]
    assert any(text.startswith(f"peak: {pool['lower_bound']} bytes at step") for text in page.texts)


def test_a_module_with_no_plan(report):
    assert "No pools" in render(report | {"pools": [], "ops": []})


def test_the_graph_has_back_ends_copies_and_reasons():
    with temporary_plugin(backend("npu", api.nn.Neg, api.nn.Add)):
        report = report_after_placing(graph("a = neg x; b = exp a; c = add a b; return c"), "npu")
    assert sorted(map(str, report["dataflow"]["edges"])) == sorted(
        map(str, [["arg0", 0], [0, 1], [0, 2], [1, 2], [2, "out0"]])
    )
    page = Page(render(report))
    nodes = [
        given["class"].removeprefix("node ") for tag, given in page.tags if given.get("class", "").startswith("node")
    ]
    assert nodes == ["port", "copy", "backend0", "copy", "host", "copy", "backend0", "copy", "port"]
    assert nodes.count("copy") == len(report["copies"])
    assert any("npu declined: no pattern for nn.exp" in text for text in page.texts)


def test_a_thousand_nodes_never_overlap_and_each_edge_is_drawn():
    chance = random.Random(0)
    edges = [(max(0, user - chance.choice((1, 1, 2, 5, 200))), user) for user in range(1, 1000) for _ in range(2)]
    layout = Layout(1000, edges)
    for left, right in (pair for row in layout.rows for pair in pairwise(row)):
        assert layout.x[right] - layout.x[left] >= (layout.width(left) + layout.width(right)) / 2 - 1
    for source, user in edges:
        lanes = [(source, rank) for rank in range(layout.ranks[source], layout.ranks[user])]
        assert lanes and all(
            upper in layout.above[lower] for upper, lower in pairwise([*lanes, (user, layout.ranks[user])])
        )


def test_the_errors_of_layers_are_drawn_and_the_fault_is_marked(report):
    layer = {"op": "neg", "backend": "llvm", "dtype": "float32", "limit": 1e-4, "error_so_far": None, "fault": None}
    wrong = layer | {"name": NAME, "own_error": 3.4e38, "error_so_far": 0.5, "fault": "differs"}
    page = Page(render(report | {"layers": [layer | {"name": "sound", "own_error": 0}, wrong]}))
    styles = [given.get("class") for tag, given in page.tags if tag == "g"]
    assert styles[:2] == ["own", "own fault"] and "node host fault" in styles
    assert "The first node at fault is " in page.texts and "script" not in {tag for tag, _ in page.tags}


def test_a_gpu_region_has_a_chart_of_its_own_buffers():
    module = graph("a = matmul x x; b = matmul a x; c = matmul b a; return c", type="tensor<32x32xf32>")
    report = report_of(lowered(module, "cuda"))
    (pool,) = report["region_pools"]
    assert pool["name"] == "cuda_region0" and {"a", "b"} <= {buffer["name"] for buffer in pool["buffers"]}
    assert "Within the scratch space of @cuda_region0" in Page(render(report)).texts
