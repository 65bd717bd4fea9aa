"""The thread pool, and models that are shared by threads and processes."""

import gc
import os
import signal
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.opt import ir_opt

import ir

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Each launch adds 1 to every element, by way of its thread's scratch space. A negative element fails.
COUNTING = """
func.func private @count(%to: memref<TASKSxi32>, %scratch: memref<64xi8>, %begin: index, %end: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %own = memref.view %scratch[%c0][] : memref<64xi8> to memref<1xi32>
  scf.for %i = %begin to %end step %c1 {
    %old = memref.load %to[%i] : memref<TASKSxi32>
    memref.store %old, %own[%c0] : memref<1xi32>
    %fine = arith.cmpi sge, %old, %zero : i32
    rt.check %fine {message = "a count is negative"} : (i1) -> ()
    %kept = memref.load %own[%c0] : memref<1xi32>
    %new = arith.addi %kept, %one : i32
    memref.store %new, %to[%i] : memref<TASKSxi32>
  }
  return
}
func.func @main(%counts: memref<TASKSxi32>, %launches: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %scratch = memref.alloc() : memref<BYTESxi8>
  scf.for %i = %c0 to %launches step %c1 {
    rt.launch %counts, %scratch {callee = @count, tasks = TASKS, outs = 1, scratch = 64}
        : (memref<TASKSxi32>, memref<BYTESxi8>) -> ()
  }
  return
}"""


def counting(tasks, threads):
    return ir.parse(COUNTING.replace("TASKS", str(tasks)).replace("BYTES", str(64 * min(tasks, threads))))


def assert_counts(model, tasks, launches):
    counts = np.arange(tasks, dtype=np.int32)
    model(counts, launches)
    np.testing.assert_array_equal(counts, np.arange(tasks) + launches)


def thread_ids():
    return {int(name) for name in os.listdir("/proc/self/task")}


def compile_with_workers(threads):
    gc.collect()
    module, before = counting(100, threads), thread_ids()
    ir.compile(module, threads=1)
    before |= thread_ids()
    model = ir.compile(module, threads=threads)
    return model, thread_ids() - before


@pytest.mark.parametrize(("tasks", "threads"), [(2, 2), (3, 8), (7, 3), (1000, 2), (1000, 37), (2**24 + 5, 2)])
def test_each_task_runs_once(tasks, threads):
    assert_counts(ir.compile(counting(tasks, threads), threads=threads), tasks, 3000 if tasks <= 1000 else 1)


def test_the_interpreter_shares_out_tasks_too():
    module = ir.parse("module attributes {graft.threads = 3} {" + str(counting(7, 3)).partition("{")[2])
    lowered, counts = ir.run_passes(module, "plan-memory,lower-builtin,unpacked-api"), np.zeros(7, np.int32)
    assert "rt.parallel" in str(lowered)
    ir.interpret(lowered, {"arg0": counts, "arg1": 2})
    assert counts.tolist() == [2] * 7


def test_a_failure_on_any_thread_fails_the_run():
    model = ir.compile(counting(100, 4), threads=4)
    for position in (0, 50, 99):
        with pytest.raises(ir.RunError, match="a count is negative"):
            model(np.where(np.arange(100) == position, -1, 0).astype(np.int32), 5)
        assert_counts(model, 100, 5)


def test_workers_sleep_wake_and_end_with_the_model():
    model, workers = compile_with_workers(3)
    assert len(workers) == 2

    def states():
        return {Path(f"/proc/self/task/{worker}/stat").read_text().rpartition(") ")[2][0] for worker in workers}

    for _ in range(2):
        assert_counts(model, 100, 10)
        deadline = time.monotonic() + 20
        while states() != {"S"}:
            assert time.monotonic() < deadline, "idle workers keep spinning"
            time.sleep(0.005)
    del model
    deadline = time.monotonic() + 20
    while workers & thread_ids():
        assert time.monotonic() < deadline, "workers outlive their model"
        time.sleep(0.005)


def test_workers_keep_to_the_callers_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        model, workers = compile_with_workers(3)
        assert [os.sched_getaffinity(worker) for worker in workers] == [{min(allowed)}] * 2
        assert_counts(model, 100, 1000)
        assert [pool.name for pool in ir.compile(counting(100, 4)).interface.pools] == ["workspace"], "one thread"
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_forked_child_gets_workers_of_its_own():
    model, _ = compile_with_workers(3)
    unused = ir.compile(counting(100, 2), threads=2)
    assert_counts(model, 100, 10)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            assert_counts(model, 100, 100)
            assert len(thread_ids()) == 3
            del model, unused
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_counts(model, 100, 10)


def test_python_threads_share_a_model():
    model = ir.compile(counting(500, 2), threads=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda launches: assert_counts(model, 500, launches), range(200)))


def test_a_run_releases_the_gil():
    waiting = """
    func.func private @usleep(i32) -> i32
    func.func @main(%flags: memref<2xi32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1 : i32
      %limit = arith.constant 20000 : index
      %millisecond = arith.constant 1000 : i32
      memref.store %one, %flags[%c0] : memref<2xi32>
      scf.for %i = %c0 to %limit step %c1 {
        %answer = memref.load %flags[%c1] : memref<2xi32>
        %silent = arith.cmpi ne, %answer, %one : i32
        scf.if %silent {
          %unused = func.call @usleep(%millisecond) : (i32) -> i32
        }
      }
      %heard = memref.load %flags[%c1] : memref<2xi32>
      memref.store %heard, %flags[%c0] : memref<2xi32>
      return
    }"""
    flags = np.zeros(2, np.int32)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(ir.compile(ir.parse(waiting)), flags)
        while not flags[0] and not running.done():
            time.sleep(0.001)
        flags[1] = 1
    assert flags.tolist() == [1, 1]


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_a_lowered_module_takes_fewer_threads(threads):
    lowered = ir_opt("--threads", 4, "--unpacked-api", stdin=str(counting(100, 4))).out
    ir.compile(counting(100, 1), threads=1)
    gc.collect()
    before = thread_ids()
    model = ir.compile(ir.parse(lowered), threads=threads)
    assert len(thread_ids() - before) == threads - 1
    assert_counts(model, 100, 50)
