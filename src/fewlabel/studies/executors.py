"""Where a study's tasks run: in this process, in local processes, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from fewlabel.errors import FewlabelError, needing_extra
from fewlabel.runtime.distributed import gpu_count
from fewlabel.runtime.progress import say
from fewlabel.studies.tasks import Failure, WorkItem, release_shared
from fewlabel.studies.worker_pool import WorkerPool, in_child

Finished = Iterator[tuple[int, Any]]
Executor = Callable[[Sequence[WorkItem]], Finished]
"""Yields each task's place and outcome, as it finishes."""


@contextmanager
def open_executor(workers: int | None, scheduler: Any) -> Iterator[Executor]:
    """By default one process for each GPU. A single worker is this process itself."""
    if workers is not None and (workers < 1 or scheduler is not None):
        raise FewlabelError("--workers counts local processes: at least 1, and not together with --scheduler.")
    with ExitStack() as stack:
        stack.callback(release_shared)
        if scheduler is not None:
            yield partial(_on_dask, _client(scheduler, stack))
        elif (count := workers or gpu_count()) > 1:
            environments = worker_environments(count, gpu_count(), torch.get_num_threads())
            yield stack.enter_context(WorkerPool(environments))
        else:
            yield _here


def worker_environments(count: int, gpus: int, threads: int) -> list[dict[str, str]]:
    """The GPUs that we were given are dealt out in turn, and the cores in equal parts."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(gpus)]
    cores = {"OMP_NUM_THREADS": str(max(1, threads // count))}
    return [cores | ({"CUDA_VISIBLE_DEVICES": names[number % gpus]} if gpus else {}) for number in range(count)]


def _here(tasks: Sequence[WorkItem]) -> Finished:
    for place, task in enumerate(tasks):
        yield place, task()


def _client(scheduler: Any, stack: ExitStack) -> Any:
    """``scheduler`` is an address, a scheduler file, or from Python a Dask client or cluster."""
    with needing_extra("dask", "--scheduler"):
        from distributed import Client
    if isinstance(scheduler, Client):
        return scheduler
    named = {"scheduler_file": str(scheduler)} if str(scheduler).endswith(".json") else {"address": scheduler}
    if "scheduler_file" in named and not os.path.isfile(scheduler):  # noqa: PTH113
        raise FewlabelError(f"The scheduler file {scheduler} does not exist.")
    try:
        return stack.enter_context(Client(**named, set_as_default=False))
    except (OSError, ValueError) as error:
        raise FewlabelError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from error


def _on_dask(client: Any, tasks: Sequence[WorkItem]) -> Finished:
    """Dask gives the tasks of a worker that dies to another, which resumes them from their checkpoints."""
    from distributed import as_completed

    if tasks and not client.nthreads():
        say("Waiting for the Dask cluster's first worker.")
    places = {client.submit(in_child, task, pure=False, priority=-n): n for n, task in enumerate(tasks)}
    try:
        for future in as_completed(places, loop=client.loop):
            if future.cancelled():
                raise FewlabelError("The Dask scheduler was lost. Run the same command again to resume.")
            error = future.exception()
            yield places[future], Failure(f"{type(error).__name__}: {error}") if error else future.result()
    finally:
        for future in places:
            future.release()
