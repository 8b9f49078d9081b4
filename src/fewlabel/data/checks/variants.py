"""Finding the variants of one picture: mirrored, turned and cropped copies, and neighbouring frames of a video.

Descriptors that such changes hardly move propose each image's likeliest partners, and pixels decide. So one threshold
serves every backbone, and two things that merely look alike to a backbone stay apart.
"""

from collections.abc import Callable

import numpy as np
from numpy import fft
from xxhash import xxh3_64_hexdigest

from fewlabel.analysis.clusters import clusters
from fewlabel.analysis.neighbours import nearest
from fewlabel.data.checks.alignment import agreement, rough_poses, sample, unit
from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import resized
from fewlabel.runtime.array_cache import remembered

SIDE = 32
_LEAST_SIDE = 24  # smaller images have too little detail to tell a copy from a look-alike

_VERSION = 3
_PROPOSED, _ROUNDS = 3, 6  # partners from each descriptor, and searches
_TRIED = 3, 1  # the likeliest partners that are aligned from their best pose, and from their second
_VOTE = 0.1  # how much likelier a partner is for each descriptor that proposes it
_ROUGH = 0.6  # the outlines of a pair must correlate this well for it to be aligned
_AGREEMENT = 0.9  # of fine detail, once aligned
_TWINS, _TWINS_AGREEMENT = 0.9, 0.7  # images whose features are this similar may differ more, as when a subject moves
_BUSY, _FLAT_AGREEMENT = (0.6, 0.8), 0.975  # strokes on a flat ground, such as digits, agree well by chance
_CHUNK = 128


def find_variants(images: Images, features: Callable[[], np.ndarray] | None = None, name: str = "") -> np.ndarray:
    """For each image, the first one that a chain of variants connects it to.

    ``features`` gives unit rows for the first images or for all, and ``name`` changes whenever those could.
    """
    if images.side < _LEAST_SIDE or len(images) < 2:
        return np.arange(len(images))
    digest = xxh3_64_hexdigest(images.hashes.tobytes() + name.encode())
    return remembered(f"variants-{_VERSION}-{digest}", lambda: _search(images, features() if features else None))


def _search(images: Images, features: np.ndarray | None) -> np.ndarray:
    """Images that have found a partner look again outside their cluster, so that a long video ends up whole."""
    chunks = [_describe(images.pixels(slice(start, start + _CHUNK))) for start in range(0, len(images), _CHUNK)]
    greys, *described = map(np.concatenate, zip(*chunks, strict=True))
    spaces = [unit((rows - rows.mean(0)) / (rows.std(0) + 0.1 * rows.std(0).mean() + 1e-6)) for rows in described]
    spaces += [] if features is None else [features]
    cluster = asking = np.arange(len(images))
    links, refused = np.zeros((0, 2), np.int64), np.zeros(0, np.int64)
    for _ in range(_ROUNDS):
        searched = [(rows, asking[asking < len(rows)]) for rows in spaces]
        proposed = [nearest(rows, some, cluster[: len(rows)], _PROPOSED) for rows, some in searched if len(some)]
        codes = np.concatenate(proposed) @ [len(images), 1]
        codes, votes = np.unique(codes[~np.isin(codes, refused)], return_counts=True)
        pairs = np.stack(np.divmod(codes, len(images)), axis=1)
        if not len(pairs) or not len(found := _confirmed(greys, pairs, votes, features)):
            break
        links, refused = np.concatenate([links, found]), np.concatenate([refused, codes])
        cluster = clusters(len(images), links)
        asking = np.flatnonzero(np.isin(cluster, cluster[found]))
    return cluster


def _confirmed(greys: np.ndarray, pairs: np.ndarray, votes: np.ndarray, features: np.ndarray | None) -> np.ndarray:
    """Those of ``pairs``, which are sorted, that show one picture."""
    rough = [rough_poses(*greys[part.T]) for part in _chunks(pairs)]
    fits, poses = map(np.concatenate, zip(*rough, strict=True))
    similarity = np.zeros(len(pairs))
    if features is not None:
        for rows in _chunks(np.flatnonzero(pairs.max(1) < len(features))):
            similarity[rows] = np.einsum("ij,ij->i", *features[pairs[rows].T])
    needed = np.where(similarity >= _TWINS, _TWINS_AGREEMENT, _AGREEMENT)
    order = np.lexsort((-(fits + similarity + _VOTE * votes), pairs[:, 0]))
    rank, same = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0]), np.zeros(len(pairs), bool)
    for pose, tried in enumerate(_TRIED):
        for rows in _chunks(order[(rank < tried) & (fits[order] >= _ROUGH) & ~same[order]]):
            agrees, busy = agreement(greys[pairs[rows, 0]], greys[pairs[rows, 1]], poses[rows, pose])
            same[rows] = agrees >= needed[rows] + np.interp(busy, _BUSY, (1, 0)) * (_FLAT_AGREEMENT - needed[rows])
    return pairs[same]


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]


def _describe(pixels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Grey pictures, and three descriptors of their middles.

    A spectrum ignores shifts; the spectrum of its rings also turns and mirrors; and so do quantiles of the colours.
    """
    colour = resized(pixels, SIDE)
    grey, count = (
        ((colour[..., 0].astype(np.uint16) + colour[..., 1] + colour[..., 2]) // 3).astype(np.uint8),
        len(pixels),
    )
    radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32)] * 2))
    window = np.cos(np.pi / 2 * np.minimum(radius, 1))
    centred = (grey - (grey * window).sum((1, 2), keepdims=True) / window.sum()) * window
    spectrum = np.abs(fft.fftshift(fft.fft2(centred), (1, 2)))[:, 5:-4, 5:-4]
    spectrum = np.sqrt(unit(spectrum.reshape(count, -1))).reshape(spectrum.shape)
    circles = np.arange(1, 11)[:, None] / 11.5 * np.exp(1j * np.pi * np.arange(16) / 16)
    rings = sample(spectrum, np.array([circles.real, circles.imag], np.float32).reshape(2, -1)).reshape(count, 10, 16)
    quantiles = np.sort(colour[:, radius < 0.72].transpose(0, 2, 1).astype(np.float32))[..., 10::20]
    described = spectrum[:, 2:12, 2:-2], np.abs(fft.rfft(rings)), quantiles
    return grey, *(rows.reshape(count, -1) for rows in described)
