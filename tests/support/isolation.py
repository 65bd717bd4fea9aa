"""Calls a function in a forked process, so that a crash or a hang is one case's failure."""

import multiprocessing


def isolated(function, *arguments, seconds=300):
    """What `function` returns or raises."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def call():
        try:
            sender.send((function(*arguments), None))
        except Exception as failure:
            sender.send((None, failure))

    process = context.Process(target=call)
    process.start()
    sender.close()
    try:
        if not receiver.poll(seconds):
            raise TimeoutError(f"no answer in {seconds} seconds")
        value, failure = receiver.recv()
    except EOFError:
        process.join()
        raise ChildProcessError(f"the process ended with status {process.exitcode}") from None
    finally:
        process.kill()
        process.join()
    if failure:
        raise failure
    return value
