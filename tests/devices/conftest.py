import pytest
from support.offloading import NPU_PLUGIN

from ir import api
from ir.support.plugins import temporary_plugin


@pytest.fixture
def npu():
    """A target in which the example NPU takes all that it can, however small."""
    with temporary_plugin():
        api.load_plugin(NPU_PLUGIN)
        yield {"kind": "composite", "devices": [{"kind": "npu", "weigh_costs": False}]}
