"""The C driver of examples/npu, on its own. npu_driver.c has the scenarios."""

from pathlib import Path

import pytest
from support.c_programs import STRICT, Program, missing_tool, run_command
from support.offloading import NPU_FOLDER

SOURCES = [Path(__file__).with_name("npu_driver.c"), *sorted(NPU_FOLDER.glob("*.c")), f"-I{NPU_FOLDER}"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    sanitisers = ("-fsanitize=undefined,bounds", "-fno-sanitize-recover=all", "-D_FORTIFY_SOURCE=2")
    flags = ("-std=c99", "-fno-strict-aliasing", *STRICT, *sanitisers)
    return Program(tmp_path_factory.mktemp("driver") / "main", [*SOURCES, *flags])


@pytest.mark.parametrize("scenario", ["queue", "handles", "allocation", "states", "commands", "noise"])
def test_scenario(program, scenario):
    assert program.run(scenario).printed == "done\n"


def test_the_host_faults_on_a_handle(program):
    with pytest.raises(AssertionError, match="exited with -11"):
        program.run("dereference")


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55"])
def test_a_microcontroller_faults_on_a_handle(tmp_path, cpu):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    program = Program(tmp_path / "main", SOURCES, cpu)
    assert program.run("handles").printed.split() == ["done"]
    with pytest.raises(AssertionError, match="the processor faulted"):
        program.run("dereference")


@pytest.mark.parametrize("name", ["driver.c", "core.c"])
def test_there_is_no_heap_and_no_mutable_global(tmp_path, name):
    run_command(["cc", "-std=c99", "-fno-stack-protector", "-c", NPU_FOLDER / name, "-o", tmp_path / "part.o"])
    symbols = [line.split()[-2:] for line in run_command(["nm", tmp_path / "part.o"]).splitlines()]
    assert {name for kind, name in symbols if kind not in "TtRr"} <= {"memcpy", "memmove", "memset", "npu_execute"}
