"""Laying one grey picture on another that is mirrored, turned, cropped or shifted, to see whether they agree.

A pose is an affine map of places, which run from -1 to 1 across a picture.
"""

from functools import cache
from itertools import product

import numpy as np

from fewlabel.data.pixels.pictures import resized

_COARSE, _WINDOW, _WAVES = 16, 0.6, 6  # the search: the pictures' side, the share compared, and cosines along a side
_POINTS, _REACH, _STEPS = 24, 0.8, 5  # the refinement: points along a side, the share that they cover, and steps
_BROAD, _FINE = (0.7, 3.0), (0.5, 1.2)  # the blurs, in points, between which lies what is aligned, and what is judged
_SCALES = (1, 0.32), (0.88, 0.2), (0.77, 0.26)  # each with its largest shift
_LEAST_OVERLAP = 0.5


def _pose(degrees: float = 0, mirror: int = 1, scale: float = 1, x: float = 0, y: float = 0) -> np.ndarray:
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    return np.array([[mirror * cos, -sin, x], [mirror * sin, cos, y], [0, 0, 1]], np.float32)


_POSES = {
    "turns": np.array([_pose(degrees, mirror) for degrees, mirror in product(range(0, 360, 15), (1, -1))]),
    "shifts": np.array(
        [
            _pose(scale=scale, x=x, y=y)
            for scale, reach in _SCALES
            for x, y in product(np.linspace(-reach, reach, 5), repeat=2)
        ]
    ),
}


def rough_poses(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For uint8 pictures in pairs: how well their outlines correlate at best, and two poses for each pair.

    One is the best. The other is the next best upright one, since a symmetric outline fits as well when mirrored.
    """
    turned, shifted, rows = _outlines(first, "turns"), _outlines(second, "shifts"), np.arange(len(first))
    fits = (turned @ np.ascontiguousarray(shifted.transpose(0, 2, 1))).reshape(len(first), -1)
    best, shifts = fits.argmax(1), shifted.shape[1]
    upright = fits[:, : 2 * shifts].reshape(-1, 2, shifts)
    mirrored = (best < shifts).astype(np.int64)
    turn, shift = np.divmod(np.stack([best, mirrored * shifts + upright[rows, mirrored].argmax(1)], axis=1), shifts)
    return fits[rows, best], _POSES["shifts"][shift] @ np.linalg.inv(_POSES["turns"])[turn]


def agreement(first: np.ndarray, second: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation of fine detail once ``poses`` are refined, and the share of ``first`` that is not flat.

    The refinement is the inverse compositional form of Lucas and Kanade's.
    """
    count, grid = len(first), _grid(_POINTS, _REACH)
    seen, second = sample(first, grid), second.astype(np.float32)
    template = unit(_band(seen, *_BROAD))
    gradients = np.gradient(template.reshape(count, _POINTS, _POINTS), 2 * _REACH / _POINTS, axis=(2, 1))
    slopes = (np.stack(gradients, 1).reshape(count, 2, 1, -1) * grid).reshape(count, 6, -1)
    inverse = np.linalg.inv(slopes @ slopes.transpose(0, 2, 1) + np.eye(6, dtype=np.float32))
    for _ in range(_STEPS):
        inside = np.abs(places := poses[:, :2] @ grid).max(1) < 1
        error = unit(_band(sample(second, places), *_BROAD) * inside) - unit(template * inside)
        poses = poses - 1.3 * poses[:, :, :2] @ (inverse @ (slopes @ error[..., None])).reshape(count, 2, 3)
    inside = np.abs(places := poses[:, :2] @ grid).max(1) < 0.95
    ours, theirs = (unit(_band(values, *_FINE) * inside) for values in (seen, sample(second, places)))
    busy = (np.abs(np.diff(seen.reshape(count, _POINTS, _POINTS), axis=1)) > 0.25).mean((1, 2))
    return (ours * theirs).sum(1) * (inside.mean(1) >= _LEAST_OVERLAP), busy


def sample(pictures: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Bilinear values of square ``pictures`` at ``places``: rows of x and y, shared or for each picture."""
    side, flat = pictures.shape[1], np.ascontiguousarray(pictures, np.float32).ravel()
    at = np.clip((places[..., :2, :] + 1) * (side / 2) - 0.5, 0, side - 1.001)
    whole = np.floor(at)
    index = (whole[..., 1, :] * side + whole[..., 0, :]).astype(np.intp) + side**2 * np.arange(len(pictures))[:, None]
    x, y = np.moveaxis(at - whole, -2, 0)
    top, bottom = flat.take(index), flat[side:].take(index)
    top += x * (flat[1:].take(index) - top)
    bottom += x * (flat[side + 1 :].take(index) - bottom)
    return top + y * (bottom - top)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.einsum("...i,...i->...", rows, rows) + 1e-3)[..., None]


def _grid(count: int, reach: float) -> np.ndarray:
    x, y = np.meshgrid(*[reach * ((2 * np.arange(count) + 1) / count - 1)] * 2)
    return np.stack([x.ravel(), y.ravel(), np.ones(x.size)]).astype(np.float32)


def _outlines(pictures: np.ndarray, kind: str) -> np.ndarray:
    """``[pictures, poses, waves]``: unit vectors for the middle of each picture in each pose."""
    small = resized(pictures, _COARSE).reshape(len(pictures), -1).astype(np.float32)
    return unit((small @ _basis(kind)).reshape(len(small), -1, _WAVES**2 - 1))


@cache
def _basis(kind: str) -> np.ndarray:
    """The broadest waves are damped, or any two pictures that are light above and dark below would match."""
    order, points = np.arange(_WAVES), 2 * _WAVES
    waves = np.cos(np.pi * order[:, None] * (np.arange(points) + 0.5) / points)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    damped = np.kron(waves, waves) * np.minimum(np.hypot(*np.meshgrid(order, order)), 4).reshape(-1, 1)
    dots = np.eye(_COARSE**2).reshape(-1, _COARSE, _COARSE)
    windows = sample(dots, np.hstack(list(_POSES[kind] @ _grid(points, _WINDOW))))
    return (windows.reshape(-1, points**2) @ damped[1:].T.astype(np.float32)).reshape(len(dots), -1)


def _band(values: np.ndarray, finest: float, broadest: float) -> np.ndarray:
    squares, sharp, soft = values.reshape(-1, _POINTS, _POINTS), _blur(finest), _blur(broadest)
    return (sharp @ squares @ sharp.T - soft @ squares @ soft.T).reshape(values.shape)


@cache
def _blur(sigma: float) -> np.ndarray:
    from scipy import ndimage  # which would slow the start of every command

    return ndimage.gaussian_filter1d(np.eye(_POINTS, dtype=np.float32), sigma, axis=0, mode="nearest")
