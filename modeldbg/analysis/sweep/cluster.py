"""Workers on other machines, through dask.distributed."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from modeldbg.analysis.sweep import worker
from modeldbg.analysis.sweep.job import Job
from modeldbg.errors import InputError, RuntimeFailure

try:
    import distributed
except ImportError:
    raise InputError("A scheduler needs dask. Run: pip install distributed") from None

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 120


class Delivery(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this to each worker once, and to any that joins later."""

    def __init__(self, job: Job) -> None:
        self.job, self.contents = job, job.contents()

    def setup(self, worker: Any) -> None:
        _receive(self.job, self.contents, worker.local_directory)
        self.contents = {}

    def teardown(self, worker: Any) -> None:
        _release(self.job.token)


_receive, _release = worker.receive, worker.release  # dask names the argument above


@contextmanager
def connected(scheduler: Any, job: Job) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """An executor on `scheduler`, an address or a client, and a function that waits for workers and counts them."""
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, distributed.Client):
            try:
                client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"No dask scheduler answers at {scheduler}: {error}. Check the address.") from None
            stack.enter_context(client)

        def threads() -> int:
            try:
                client.wait_for_workers(1, timeout=_WORKER_SECONDS)
                return max(1, sum(client.nthreads().values()))
            except Exception as error:
                raise RuntimeFailure(f"The dask cluster has no workers, or has gone: {error}") from error

        def withdraw() -> None:
            with suppress(Exception):  # the cluster may be what failed
                client.unregister_worker_plugin(name)

        name = f"modeldbg-{job.token}"
        stack.callback(withdraw)
        try:
            client.register_plugin(Delivery(job), name=name)
        except Exception as error:
            raise RuntimeFailure(f"The dask workers did not take the model: {error}. Do all have modeldbg?") from error
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        yield executor, threads
