"""A Dask cluster as a joblib backend."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import joblib

from fastrl.sweep.errors import SweepError
from fastrl.sweep.trial import Cancelled

CONNECT_SECONDS, WORKER_SECONDS = 10, 600
"""How long to wait for the scheduler, and then for its first worker, which a batch queue may be slow to start."""


class DaskBackend(joblib.ParallelBackendBase):
    """joblib's own Dask backend waits for ever on a task that the scheduler gave up, and cancels nothing."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client = client
        self._executor = client.get_executor(pure=False)

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return max(2, sum(self._client.nthreads().values()))  # joblib would run a single job in this process

    def submit(self, func: Callable[[], Any], callback: Any = None) -> concurrent.futures.Future[Any]:
        future: concurrent.futures.Future[Any] = self._executor.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: concurrent.futures.Future[Any]) -> Any:
        return future.result()


@contextlib.contextmanager
def connect(address: str, say: Callable[[str], None]) -> Iterator[DaskBackend]:
    """Leaving the context cancels whatever is still running."""
    try:
        import distributed
    except ImportError:
        raise SweepError('a scheduler needs Dask: in fastrl\'s folder, run pip install ".[cluster]"') from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SweepError(f"no Dask scheduler answers at {address}: {error}") from error
    with contextlib.closing(client):
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}")
            client.wait_for_workers(1, WORKER_SECONDS)
        yield DaskBackend(client)


def stop_if_cancelled(*_: Any) -> None:
    """The check of a Dask worker, which marks a running task as cancelled but cannot stop its thread."""
    import distributed

    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled":
        raise Cancelled
