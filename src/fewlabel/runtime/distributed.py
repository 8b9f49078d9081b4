"""One run on several processes, as ``torchrun`` starts them.

Every rank runs the same code on the same data, and holds the same state. Only passes through a network are divided:
a rank computes its share of the rows, and all get the whole result. So methods need not know about ranks.
A single process imports no torch here.
"""

import atexit
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from fewlabel.errors import FewlabelError

_PATIENCE = timedelta(hours=24)  # the others wait while the first rank decodes. If one dies, torchrun ends them all.


@dataclass(frozen=True)
class Ranks:
    """All ranks must call these methods in the same order. With one rank they communicate nothing."""

    rank: int = 0
    size: int = 1
    first_on_machine: bool = True

    @property
    def first(self) -> bool:
        return self.rank == 0

    def collect[T](self, value: T) -> list[T]:
        """Every rank's value, in the order of the ranks."""
        values = [value] * self.size
        if self.size > 1:
            import torch.distributed as dist

            dist.all_gather_object(values, value)
        return values

    def anyone(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        import torch

        torch.distributed.all_reduce(count := torch.tensor(int(flag)))
        return bool(count)

    def wait(self) -> None:
        self.anyone(False)

    def from_first[T](self, work: Callable[[], T]) -> T:
        """The first rank does ``work`` alone, and all get its result."""
        if self.size == 1:
            return work()
        import torch.distributed as dist

        with alone():
            outcome: list[Any] = [work() if self.first else None]
        dist.broadcast_object_list(outcome)
        return outcome[0]

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Within the block each rank works alone. All wait at its end, and if one was refused, all are."""
        try:
            with alone():
                yield
        except FewlabelError as error:
            self.collect(str(error))
            raise
        if refusals := [message for message in self.collect("") if message]:
            raise FewlabelError(refusals[0])

    def share(self, offset: int = 0) -> slice:
        """This rank's rows, of a part that begins at ``offset``. Rows are dealt in turn, so all get a like mixture."""
        return slice((self.rank - offset) % self.size, None, self.size)


ALONE = Ranks()
_current = ContextVar("ranks", default=ALONE)
_own_group: Ranks | None = None


def current() -> Ranks:
    return _current.get()


@contextmanager
def _acting_as(ranks: Ranks) -> Iterator[Ranks]:
    token = _current.set(ranks)
    try:
        yield ranks
    finally:
        _current.reset(token)


@contextmanager
def alone() -> Iterator[None]:
    """Within the block this process works by itself."""
    with _acting_as(ALONE):
        yield


@contextmanager
def joined() -> Iterator[Ranks]:
    """Within the block, work with the other processes of a ``torchrun``, if any. Only the first one speaks."""
    from fewlabel.runtime.progress import console

    ranks, quiet = _connect() if _launched() else ALONE, console.quiet
    console.quiet = quiet or not ranks.first
    try:
        with _acting_as(ranks):
            yield ranks
    finally:
        console.quiet = quiet


def follows() -> bool:
    """Whether this is one of a ``torchrun``'s later processes, whose output would repeat the first one's."""
    return _launched() and os.environ["RANK"] != "0"


def refuse_several(verb: str) -> None:
    if _launched():
        raise FewlabelError(f"{verb} cannot span several processes. Start it without torchrun.")


def gpu_count() -> int:
    """Of the CUDA devices to deal out among processes. A driver that is too old for torch lists its cards too."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # a process says why when it chooses its device
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _launched() -> bool:
    """A program that has made a process group of its own may call us on one rank only, so it does not count."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) < 2:
        return False
    import torch.distributed as dist

    return _own_group is not None or not dist.is_initialized()


def _connect() -> Ranks:
    global _own_group
    if _own_group is None:
        import torch
        import torch.distributed as dist

        local, gpus = int(os.environ["LOCAL_RANK"]), gpu_count()
        if gpus:
            torch.cuda.set_device(local % gpus)  # from now on "cuda" names this rank's own GPU
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if gpus and dist.is_nccl_available() else "gloo", timeout=_PATIENCE
        )
        atexit.register(dist.destroy_process_group)
        _own_group = Ranks(dist.get_rank(), dist.get_world_size(), local == 0)
    return _own_group
