"""Khronos's parser is native code, and some texts crash it or keep it busy for ever. So a copy of us goes first."""

import faulthandler
import os
import signal
import warnings
from collections.abc import Callable


def survives(call: Callable[[], object], cpu_seconds: float) -> bool:
    """Whether `call` returns or raises in time. Where a process cannot fork, it is taken on trust."""
    if not hasattr(os, "fork"):
        return True
    import resource

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of other threads' locks, which the copy never takes
        child = os.fork()
    if not child:
        try:
            faulthandler.disable()
            os.close(2)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            call()
        finally:
            os._exit(0)
    try:
        return os.waitpid(child, 0)[1] == 0
    except KeyboardInterrupt:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        raise
