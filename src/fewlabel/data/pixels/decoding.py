"""Many images to square pixels, on all cores."""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image
from xxhash import xxh3_64_intdigest

from fewlabel.data.catalogue import Pack, fetch, fetch_small
from fewlabel.data.pixels.faces import main_face
from fewlabel.data.pixels.pictures import SMALL_SIDE, Unreadable, resized, to_pixels
from fewlabel.data.pixels.pixel_ranges import PixelRanges

THUMBNAIL = 16
"""The side of the thumbnail by which images are compared with each other."""

WORKERS = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)

_STACKED_BYTES = 3 * 128 * 128  # pictures up to this size are resized together
_BATCH_BYTES = 8_000_000


@dataclass(frozen=True)
class Decoded:
    """A row for each image. The other columns mean nothing where there is a problem."""

    pixels: np.ndarray
    thumbnails: np.ndarray
    hashes: np.ndarray
    blank: np.ndarray
    problems: list[str]

    @staticmethod
    def empty(count: int, side: int) -> "Decoded":
        pixels, thumbnails = (np.zeros((count, size, size, 3), np.uint8) for size in (side, THUMBNAIL))
        return Decoded(pixels, thumbnails, np.zeros(count, np.uint64), np.zeros(count, bool), [""] * count)

    def fill(self, rows: list[int], stack: np.ndarray) -> None:
        """Put equal-sized pictures into ``rows``."""
        whole = slice(rows[0], rows[-1] + 1)
        where = whole if whole.stop - whole.start == len(rows) else rows
        small = resized(stack, THUMBNAIL, Image.Resampling.BILINEAR)
        for target, values in (self.pixels, resized(stack, self.pixels.shape[1])), (self.thumbnails, small):
            if values.ndim == 4:
                target[where] = values
            else:
                for channel in range(3):  # several times faster than broadcasting
                    target[where, :, :, channel] = values
        if max(stack.shape[1:3]) < THUMBNAIL:  # too few pixels to tell a near copy from a look-alike
            self.thumbnails[where] = 0
        self.hashes[where] = [xxh3_64_intdigest(self.pixels[row].data) for row in rows]
        one_channel = small.reshape(len(rows), THUMBNAIL**2, -1)[..., 0]
        for place in np.flatnonzero(np.ptp(one_channel, axis=1) < 32):  # no other picture can be that flat
            self.blank[rows[place]] = stack[place].std(axis=(0, 1)).max() < 1


def decode(
    keys: Sequence[str], packs: Mapping[str, Pack], side: int, faces: bool, ranges: PixelRanges
) -> Iterator[Decoded]:
    """Decode in order, a batch at a time. With ``faces``, each picture is the photograph's main face."""
    one_at_a_time = threading.Lock()
    least_side = max(side, SMALL_SIDE)

    def decode_batch(batch: Sequence[str]) -> Decoded:
        decoded = Decoded.empty(len(batch), side)
        alike: dict[tuple[int, ...], dict[int, np.ndarray]] = defaultdict(dict)
        # Threads that take turns at short system calls slow each other, so one reads while the others decode.
        with one_at_a_time:
            small = [None] * len(batch) if batch[0].rpartition("#")[0] in packs else list(map(fetch_small, batch))
        for row, data in enumerate(small):
            try:
                raw, pixel_range = data or fetch(batch[row], packs), ranges.of(batch[row])
                pixels = main_face(raw, side, pixel_range) if faces else to_pixels(raw, least_side, pixel_range)
            except Unreadable as problem:
                decoded.problems[row] = str(problem)
                continue
            if pixels.size > _STACKED_BYTES:
                decoded.fill([row], pixels[None])
            else:
                alike[pixels.shape][row] = pixels
        for pictures in alike.values():
            rows = sorted(pictures)
            decoded.fill(rows, np.array([pictures[row] for row in rows]))
        return decoded

    return in_batches(decode_batch, keys, min(256, _BATCH_BYTES // (3 * side * side)))


def in_batches[Result](
    work: Callable[[Sequence[str]], Result], keys: Sequence[str], most: int, workers: int = WORKERS
) -> Iterator[Result]:
    """``work`` on each batch of at most ``most`` keys, in order, with only a few results in memory.

    Threads suffice, since the decoders release the interpreter, and they need no ``__main__`` guard.
    """
    size = max(1, min(most, len(keys) // (8 * workers)))
    running: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for start in range(0, len(keys), size):
            try:
                running.append(pool.submit(work, keys[start : start + size]))
            except RuntimeError as error:  # no room for a thread's stack
                raise MemoryError(str(error)) from error
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
