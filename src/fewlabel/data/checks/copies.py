"""Finding near copies, from 16 x 16 thumbnails.

Two images are *near copies* if their grey thumbnails are almost perfectly correlated, as frames of one video or
colour variants of one picture are. They are *the same picture* if, colour included, the thumbnails differ no more
than resizing or saving again would explain.
"""

from collections.abc import Callable

import numpy as np
from xxhash import xxh3_64_hexdigest

from fewlabel.analysis.clusters import clusters
from fewlabel.data.images import Images
from fewlabel.data.pixels.decoding import THUMBNAIL
from fewlabel.runtime.array_cache import remembered
from fewlabel.runtime.seeds import generator

UNLIKE, NEAR, SAME = 0, 1, 2

_VERSION = 4
_CORRELATION = 0.96
_SAME_MEAN, _SAME_WORST = 2.0, 16  # differences of 255
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_WAVES = 8  # cosines along each side: an outline is their 8 x 8 products, less the mean
_ROUNDS, _BLOCK, _BITS = 16, 64, 24
_CHUNK = 4096


def near_pairs(thumbnails: Images) -> np.ndarray:
    """Pairs ``[n, 2]`` of near copies, enough of them to connect each cluster, in time linear in the images."""
    return _kept("pairs", [thumbnails], lambda: _search(_outlines(thumbnails)))


def likeness(thumbnails: Images, others: Images) -> np.ndarray:
    """``[n, 2]``: UNLIKE, NEAR or SAME for each image, and the index of the closest of ``others``.

    Every pair is compared, so an image's verdict does not depend on the images that come with it.
    """

    def compare() -> np.ndarray:
        verdicts = np.zeros((len(thumbnails), 2), np.int64)
        ours, theirs = _outlines(thumbnails), _outlines(others)
        step = max(1, 2_000_000 // len(others))
        for start in range(0, len(ours), step):
            scores = ours[start : start + step] @ theirs.T
            for row in np.flatnonzero(scores.max(axis=1) >= _CORRELATION):
                close = np.flatnonzero(scores[row] >= _CORRELATION)
                close = close[np.argsort(-scores[row, close], kind="stable")[:8]]
                same = _is_same(others.pixels(close).astype(np.float32) - thumbnails.pixels([start + int(row)]))
                verdicts[start + row] = SAME if same.any() else NEAR, close[same.argmax()]
        return verdicts

    return _kept("likeness", [thumbnails, others], compare) if len(others) else np.zeros((len(thumbnails), 2), np.int64)


def _is_same(differences: np.ndarray) -> np.ndarray:
    """Colour is compared over larger patches than brightness, since JPEG keeps less of it."""
    brightness = np.abs(differences @ _LUMA)
    colour = np.abs(differences.reshape(-1, 4, THUMBNAIL // 4, 4, THUMBNAIL // 4, 3).mean(axis=(2, 4)))
    worst = np.maximum(brightness.max(axis=(1, 2)), colour.max(axis=(1, 2, 3)))
    return (brightness.mean(axis=(1, 2)) <= _SAME_MEAN) & (worst <= _SAME_WORST)


def look_alikes(cluster: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which images lie in a cluster that holds over three quarters of some class.

    That is simply what the class looks like, as with parts photographed on one rig, and no sign of copying.
    """
    known = labels >= 0
    width = labels.max(initial=0) + 1
    cells, counts = np.unique(cluster[known] * width + labels[known], return_counts=True)
    owners, classes = np.divmod(cells, width)
    return np.isin(cluster, owners[(counts > 2) & (counts > 0.75 * np.bincount(labels[known])[classes])])


def _kept(kind: str, inputs: list[Images], work_out: Callable[[], np.ndarray]) -> np.ndarray:
    if len(inputs[0]) < 500:
        return work_out()
    names = (xxh3_64_hexdigest(images.hashes.tobytes()) for images in inputs)
    return remembered(f"{kind}-{_VERSION}-{'-'.join(names)}", work_out)


def _outlines(thumbnails: Images) -> np.ndarray:
    """Unit vectors whose dot product is the correlation of two grey thumbnails, less their finest detail.

    The broadest waves are damped, or any two pictures that are light above and dark below would match.
    """
    order = np.arange(_WAVES)
    waves = np.cos(np.pi * order[:, None] * (np.arange(THUMBNAIL) + 0.5) / THUMBNAIL)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    weights = np.minimum(np.hypot(*np.meshgrid(order, order)), 4).reshape(-1, 1) / 4
    basis = np.kron(np.kron(waves, waves) * weights, _LUMA).T.astype(np.float32)
    outlines = np.zeros((len(thumbnails), _WAVES**2), np.float32)
    for start in range(0, len(thumbnails), _CHUNK):
        pixels = thumbnails.pixels(slice(start, start + _CHUNK))
        outlines[start : start + _CHUNK] = pixels.reshape(len(pixels), -1).astype(np.float32) @ basis
    lengths = np.linalg.norm(outlines, axis=1, keepdims=True)
    return np.where(lengths > 16, outlines / np.maximum(lengths, 1), np.float32(0))  # a flat picture is like no other


def _search(outlines: np.ndarray) -> np.ndarray:
    """Each round sorts the images by which side of some random planes they lie on, and compares within short runs.

    Near copies fall into one run in a good share of the rounds.
    """
    count, width = outlines.shape
    block = max(count, 1) if count <= 2 * _ROUNDS * _BLOCK else _BLOCK  # few enough to compare all with all
    padded = np.concatenate([outlines, np.zeros((1, width), np.float32)])
    earlier = np.tri(block, k=-1, dtype=bool)
    pairs = np.zeros((0, 2), np.int64)
    for number in range(_ROUNDS if block < count else 1):
        planes = generator("near copies", number).standard_normal((width, _BITS), np.float32)
        order = np.argsort((outlines @ planes > 0) @ (1 << np.arange(_BITS)), kind="stable")
        shift = number * block // _ROUNDS  # so that no two images are parted by a run's end in every round
        runs = np.pad(order, (shift, -(count + shift) % block), constant_values=count).reshape(-1, block)
        found = [pairs]
        for start in range(0, len(runs), 32):
            members = runs[start : start + 32]
            vectors = padded[members]
            close = (vectors @ np.ascontiguousarray(vectors.transpose(0, 2, 1)) >= _CORRELATION) & earlier
            first, second = np.divmod(np.flatnonzero(close), block)
            within = np.stack([first, first - first % block + second], axis=1)
            found.append(members.ravel()[_fewest(members.size, within)])
        pairs = _fewest(count, np.concatenate(found))
    return pairs


def _fewest(count: int, pairs: np.ndarray) -> np.ndarray:
    """The same connections with one pair an item at most. The frames of a long video would give millions."""
    lowest = clusters(count, pairs)
    joined = np.flatnonzero(lowest != np.arange(count))
    return np.stack([lowest[joined], joined], axis=1)
