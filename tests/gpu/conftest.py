"""The stand-in for NVIDIA's driver, and Vulkan's validation layer."""

import gc
import shutil

import pytest
from support import cuda_driver, vulkan_tools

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


@pytest.fixture
def validation(monkeypatch, capfd):
    """Turns on Vulkan's validation layer. Gives a function that takes the messages which it has printed so far."""
    if reason := vulkan_tools.missing():
        pytest.skip(reason)
    for name, value in vulkan_tools.VALIDATION.items():
        monkeypatch.setenv(name, value)

    def messages():
        gc.collect()  # What a model leaks is reported when its device is destroyed.
        return vulkan_tools.messages("".join(capfd.readouterr()))

    return messages


@pytest.fixture
def validated(validation):
    """The test must leave no message."""
    yield
    assert validation() == []
