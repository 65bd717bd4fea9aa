"""The stand-in for NVIDIA's driver."""

import gc
import shutil

import pytest
from support import cuda_driver

from ir.backends.cuda import device as cuda


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    return cuda_driver.Library(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def driver(library, monkeypatch):
    """Every test must leave it with no fault and nothing allocated."""
    monkeypatch.setattr(cuda, "LIBRARY", str(library.path))
    library.driver = stand_in = cuda_driver.Driver()
    yield stand_in
    gc.collect()
    assert (stand_in.faults, stand_in.leaks()) == ([], [])
