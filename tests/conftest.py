"""Keeps tests out of the user's cache, keeps a quick run short, and keeps CI from skipping tests unnoticed."""

import gc
import os
import shutil
import tempfile

import pytest
from support.effort import left_out

from ir.support.processor import allowed_cpus

_SKIPS_ALLOWED_IN_CI = ("GPU", "IR_TEST_DATA", "CPU extension")


def pytest_configure(config):
    os.environ.setdefault("IR_TEST_DATA", str(config.rootpath.parent / "shared" / "data"))
    # Set before collection, since test modules may parse or compile as they are imported.
    cache = os.environ["IR_CACHE_DIR"] = tempfile.mkdtemp(prefix="graft-test-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_collection_modifyitems(config, items):
    """One who names files or tests gets all their cases."""
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not config.option.keyword:
        config.hook.pytest_deselected(items=(dropped := set(left_out(items))))
        items[:] = [item for item in items if item not in dropped]


@pytest.fixture(scope="module", autouse=True)
def _older_objects_frozen():
    """Else each full collection, which many tests ask for, scans every library that an earlier test has imported."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """xdist would ask psutil, which counts the machine's physical cores, whether or not this process may use them."""
    return len(allowed_cpus())


def _refuse_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if not any(word in reason for word in _SKIPS_ALLOWED_IN_CI):
            report.outcome = "failed"
            report.longrepr = f"CI must have what this test needs. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))
