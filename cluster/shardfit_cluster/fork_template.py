"""Tunes the fork server, which imports this module first."""

import atexit
import gc
import os
import signal
import sys


def _tune_fork_server() -> None:
    # Collecting during imports finds nothing, and collecting imported objects in a worker would
    # copy the pages that it shares with the others.
    gc.disable()
    os.register_at_fork(before=gc.freeze, after_in_child=gc.enable)

    # Whoever reads the client's output waits for this process too, so it leaves at once:
    # without unloading its modules, and even in the middle of importing them.
    atexit.register(os._exit, 0)
    client = os.getppid()

    def leave_if_orphaned(*_: object) -> None:
        if os.getppid() != client:
            os._exit(0)

    signal.signal(signal.SIGALRM, leave_if_orphaned)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)


# Tools that import every module, such as doctest, must not be tuned.
if sys.orig_argv[-1].startswith("from multiprocessing.forkserver"):
    _tune_fork_server()
