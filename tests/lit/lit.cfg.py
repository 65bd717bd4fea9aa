"""Run with `lit tests/lit`, or through pytest, which makes a test of each file."""

import atexit
import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import lit.formats

config = globals()["config"]
here = Path(__file__).resolve().parent

scratch = tempfile.mkdtemp(prefix="graft-lit-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)

config.name = "graft"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = scratch

installed = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment["PATH"] = globals()["lit_config"].params.get("path", installed)
config.environment["IR_CACHE_DIR"] = os.environ.get("IR_CACHE_DIR") or os.path.join(scratch, "cache")
for name in ("HOME", "CC", "PYTHONPATH", "OCL_ICD_VENDORS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

config.substitutions += [
    # PyPI's implementation, even where LLVM's is installed, so that a test passes everywhere or nowhere.
    (r"\bFileCheck\b", "filecheck"),
    ("%python", shlex.quote(sys.executable)),
    ("%examples", shlex.quote(str(here.parent.parent / "examples"))),
]

if shutil.which("mlir-opt-22") and shutil.which("mlir-runner-22"):
    config.available_features.add("mlir")
if shutil.which(os.environ.get("CC", "cc")):
    config.available_features.add("cc")
