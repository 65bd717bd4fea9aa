"""What Graft finds out about the machine that it runs on."""

import os
import pickle
import platform
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from llvmlite import binding

import ir
from ir.runtime import extensions
from ir.runtime.jit import cpu_features
from ir.support import processor
from ir.support.processor import usable_cores
from ir.target.host import MACHINES, native_machine
from ir.target.toolchain import Toolchain

V2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 25 0:27 TOP /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 25 0:28 TOP /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
)


def v1_quota(folder, quota):
    return {f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cores"),
    [
        ("0::/", V2, {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", V2, {"a/b/cpu.max": "max 100000"}, 16),
        ("0::/a/b", V2, {"a/b/cpu.max": "max 100000", "a/cpu.max": "200000 100000"}, 2),
        ("0::/a/b", V2, {"a/b/cpu.max": "50000 100000", "a/cpu.max": "800000 100000"}, 1),
        ("0::/a/b", V2, {"c/cpu.max": "100000 100000"}, 16),
        (
            "3:cpuset:/c\n2:cpu,cpuacct:/a/b\n0::/",
            V1.replace("TOP", "/"),
            v1_quota("a/b", -1) | v1_quota("a", 400_000),
            4,
        ),
        ("2:cpu,cpuacct:/docker/1f", V1.replace("TOP", "/docker/1f"), v1_quota(".", 500_000), 5),
        ("2:cpu,cpuacct:/", V1.replace("TOP", "/"), v1_quota(".", -1), 16),
        ("nonsense", "", {}, 16),
    ],
)
def test_a_quota_limits_the_threads(tmp_path, monkeypatch, groups, mounts, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(16)))
    contents = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    def pretend(system, machine, cpuinfo=""):
        monkeypatch.setattr(processor, "sys", SimpleNamespace(platform=system, maxsize=sys.maxsize))
        monkeypatch.setattr(platform, "machine", lambda: machine)
        monkeypatch.setattr(binding, "get_process_triple", lambda: f"{machine}-unknown-{system}")
        monkeypatch.setattr(binding, "get_host_cpu_features", lambda: {"crc": True})
        monkeypatch.setattr(processor, "CPUINFO", tmp_path / "cpuinfo")
        processor.CPUINFO.write_text(cpuinfo)
        forget()

    def forget():
        processor.detect.cache_clear()
        native_machine.cache_clear()
        extensions.present.cache_clear()

    yield pretend
    forget()


@pytest.mark.parametrize(("second_core", "has_it"), [("fp asimd asimddp crc32", True), ("fp asimd crc32", False)])
def test_arms_dot_product_is_found(pretend, second_core, has_it):
    cores = f"processor\t: 0\nFeatures\t: fp asimd asimddp\n\nprocessor\t: 1\nFeatures\t: {second_core}\n"
    pretend("linux", "aarch64", cores)
    assert native_machine().has("dotprod") == ("dotprod" in cpu_features()) == has_it
    assert ("dotprod" in extensions.present()) == has_it
    assert native_machine().has("neon") and native_machine().has("crc")


@pytest.mark.parametrize(
    ("system", "machine", "name"),
    [
        ("darwin", "arm64", "macOS on aarch64"),
        ("freebsd14", "amd64", "freebsd14 on x86_64"),
        ("linux", "riscv64", "Linux on riscv64"),
    ],
)
def test_another_kind_of_host_is_refused(pretend, system, machine, name):
    module = ir.parse("func.func @main(%x: f32) -> f32 { return %x : f32 }")
    pickled = pickle.dumps(ir.compile(module))
    pretend(system, machine)
    for use in (lambda: ir.compile(module), lambda: ir.compile(b"\x7fELF"), lambda: pickle.loads(pickled)):
        with pytest.raises(ir.UnsupportedError, match=f"needs Linux, on x86-64 or aarch64, but this is {name};"):
            use()
    assert ir.interpret(module, {"arg0": 2})["out0"] == 2


def test_a_cpu_without_kernels_cannot_be_the_host(pretend):
    pretend("linux", "riscv64")
    with pytest.raises(ir.UnsupportedError, match="no kernels for Linux on riscv64; name a host"):
        native_machine()


def test_tools_for_an_unknown_cpu_are_refused():
    with pytest.raises(ir.UnsupportedError, match="no C tools for arm64-apple-darwin"):
        Toolchain(replace(MACHINES["aarch64"], triple="arm64-apple-darwin"))
