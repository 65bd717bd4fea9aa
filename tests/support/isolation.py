"""Runs cases in a forked process, so that a crash or a hang is one case's failure."""

import multiprocessing


def outcomes(function, cases, seconds=300):
    """Yields each case, what `function` returns for it, and what it raises. A new process follows one that dies."""
    left = list(cases)
    while left:
        for outcome in _until_death(function, tuple(left), seconds):
            yield left.pop(0), *outcome


def _until_death(function, cases, seconds):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        for case in cases:
            try:
                sender.send((function(case), None))
            except Exception as failure:
                sender.send((None, failure))

    process = context.Process(target=work)
    process.start()
    sender.close()
    try:
        for _ in cases:
            if not receiver.poll(seconds):
                yield None, TimeoutError(f"no answer in {seconds} seconds")
                return
            yield receiver.recv()
    except EOFError:
        process.join()
        yield None, ChildProcessError(f"the process ended with status {process.exitcode}")
    finally:
        process.kill()
        process.join()
