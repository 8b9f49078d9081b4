"""Local worker processes.

``multiprocessing`` would run the user's script again in each worker, lose the whole pool to one crash, and leave
workers behind when the study is killed. loky leaves them behind too, and cannot start within a Dask worker. These are
plain child processes that stop when their input closes.
"""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self

from fewlabel.runtime.process import keep_heap, many_open_files
from fewlabel.studies.tasks import Failure, WorkItem

_ATTEMPTS = 2
_SERVE = f"from {__name__} import serve; serve()"


class _Worker:
    def __init__(self, environment: dict[str, str]) -> None:
        # Several live progress bars would garble one terminal, so workers write lines.
        self._environment = {"TTY_COMPATIBLE": "0"} | environment
        self._process: Any = None
        self._dismissed = False
        self._starting = threading.Lock()

    def call(self, task: WorkItem) -> Any:
        """A worker that dies, as for want of memory, is replaced, and its task is tried once more."""
        code = None
        for _ in range(_ATTEMPTS):
            with self._starting:
                if self._dismissed:
                    break
                self._process = self._process or subprocess.Popen(
                    [sys.executable, "-P", "-c", _SERVE],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | self._environment,
                )
            with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
                pickle.dump(task, self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            code = self.wait()
        return Failure(f"The worker process died, with exit status {code}.")

    def dismiss(self) -> None:
        with self._starting, suppress(OSError):
            self._dismissed = True
            if self._process:
                self._process.stdin.close()

    def wait(self) -> int | None:
        with self._starting:
            process, self._process = self._process, None
        if process is None:
            return None
        for pipe in process.stdin, process.stdout:
            with suppress(OSError):
                pipe.close()
        return process.wait()


class WorkerPool:
    def __init__(self, environments: Sequence[dict[str, str]]) -> None:
        self._workers = [_Worker(environment) for environment in environments]
        self._threads = ThreadPoolExecutor(len(self._workers))
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def __call__(self, tasks: Sequence[WorkItem]) -> Iterator[tuple[int, Any]]:
        places = {self._threads.submit(self._call, task): place for place, task in enumerate(tasks)}
        for future in as_completed(places):
            yield places[future], future.result()

    def _call(self, task: WorkItem) -> Any:
        worker = self._idle.get()
        try:
            return worker.call(task)
        finally:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Workers that are still training save a checkpoint first."""
        for worker in self._workers:
            worker.dismiss()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.wait()


_assistant = _Worker({})
_assisted = threading.Lock()


def in_child(task: WorkItem) -> Any:
    """For a Dask worker, whose tasks run on threads that no signal reaches. When it dies, its child saves its work."""
    with _assisted:
        return _assistant.call(task)


def serve() -> None:
    """A worker's life. Tasks run on the main thread, where the training loop can turn a signal into a checkpoint."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a user's method prints must not mix with the answers
    # On Windows, a library that looks at standard input as it loads would wait behind the thread that reads the pipe.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    tasks: SimpleQueue[WorkItem | None] = SimpleQueue()
    busy = threading.Event()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                task = pickle.load(requests)
                busy.set()
                tasks.put(task)
        if busy.is_set():
            _thread.interrupt_main(signal.SIGTERM)
        tasks.put(None)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_heap()
    with suppress(KeyboardInterrupt, BrokenPipeError), many_open_files():
        threading.Thread(target=listen, daemon=True).start()
        while task := tasks.get():
            outcome = task()
            busy.clear()
            pickle.dump(outcome, answers)
            answers.flush()
    sys.stdout.flush()
    os._exit(0)  # at once: a late signal would print a traceback from within the interpreter's own shutdown
