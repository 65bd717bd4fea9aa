"""Makes a pytest test of each lit file."""

import functools
import inspect
import os
from pathlib import Path

import pytest
from lit import Test, discovery
from lit.LitConfig import LitConfig
from support.warm_tools import search_path

_HINTS = {"mlir": "mlir-opt-22 and mlir-runner-22 (Debian's mlir-22-tools)", "cc": "a C compiler"}


@functools.cache
def _suite():
    """lit's settings, and its tests by path."""
    parameters = inspect.signature(LitConfig).parameters.values()
    required = {parameter.name: None for parameter in parameters if parameter.default is parameter.empty}
    settings = LitConfig(
        **required | {"path": [], "valgrindArgs": [], "params": {"path": search_path()}, "isWindows": os.name == "nt"}
    )
    tests = discovery.find_tests_for_inputs(settings, [str(Path(__file__).parent)])
    return settings, {Path(test.getSourcePath()).resolve(): test for test in tests}


class LitItem(pytest.Item):
    def runtest(self):
        settings, tests = _suite()
        test = tests[self.path.resolve()]
        result = test.config.test_format.execute(test, settings)
        if result.code is Test.UNSUPPORTED:
            missing = test.getMissingRequiredFeatures()
            pytest.skip("needs " + ", ".join(_HINTS.get(name, name) for name in missing) if missing else result.output)
        if result.code.isFailure:
            pytest.fail(result.output, pytrace=False)

    def reportinfo(self):
        return self.path, 0, f"lit: {self.path.name}"


class LitFile(pytest.File):
    def collect(self):
        yield LitItem.from_parent(self, name="lit")


def pytest_collect_file(parent, file_path):
    if file_path.suffix in (".mlir", ".test") and "Inputs" not in file_path.relative_to(Path(__file__).parent).parts:
        return LitFile.from_parent(parent, path=file_path)
    return None
