from contextlib import ExitStack

import pytest

from ir.support.plugins import temporary_plugin


@pytest.fixture
def plug():
    """Offers back ends and tags for the length of a test. Files that the test loads go with it too."""
    with ExitStack() as stack:
        stack.enter_context(temporary_plugin())
        yield lambda *members: stack.enter_context(temporary_plugin(*members))
