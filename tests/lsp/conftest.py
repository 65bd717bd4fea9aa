from importlib.util import find_spec

import pytest
from support.language_client import Client


@pytest.fixture(scope="session", autouse=True)
def _has_pygls():
    if find_spec("pygls") is None:
        pytest.skip("install the extra `lsp` to test the language server")


@pytest.fixture(scope="session")
def client(_has_pygls):
    capabilities = {"textDocument": {"documentSymbol": {"hierarchicalDocumentSymbolSupport": True}}}
    with Client("--stdio", capabilities=capabilities) as started:
        yield started
