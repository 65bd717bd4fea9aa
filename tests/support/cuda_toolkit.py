"""Finds NVIDIA's assembler and header, from the CUDA toolkit or PyPI's `nvidia-cuda-nvcc`."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path


def find(relative):
    """Such as `bin/ptxas`; None where it is not installed."""
    roots = [*Path(sysconfig.get_path("purelib")).glob("nvidia/cu*"), Path("/usr/local/cuda")]
    if on_path := shutil.which("ptxas"):
        roots.append(Path(on_path).resolve().parents[1])
    return next((root / relative for root in roots if (root / relative).exists()), None)


def assemble(ptx, architecture):
    """For each kernel, its registers, and the bytes that it keeps in or spills to local memory."""
    command = [find("bin/ptxas"), "--verbose", f"--gpu-name={architecture}", "-o", "/dev/null", "-"]
    done = subprocess.run(command, input=ptx, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    pattern = r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.findall(pattern, done.stderr, re.S)
    assert len(found) == ptx.count(".entry ") > 0, done.stderr
    return {name: (int(registers), int(stack) + int(spills)) for name, stack, spills, registers in found}
