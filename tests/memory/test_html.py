"""The report as a page."""

from html.parser import HTMLParser

import pytest

import ir
from ir.analysis.html import render
from ir.analysis.html.chart import live_bytes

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
    page = Page(render(report))
    assert sum(tag == "rect" for tag, _ in page.tags) == len(pool["buffers"])
    assert max(live_bytes(pool["buffers"])) == pool["lower_bound"]
    assert any(text.startswith(f"peak: {pool['lower_bound']} bytes at step") for text in page.texts)


def test_a_module_with_no_plan(report):
    assert "No pools" in render(report | {"pools": [], "ops": []})
