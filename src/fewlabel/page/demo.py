"""Drawings of fruit, for trying the page with no files and no network."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from fewlabel.data.pixels.pictures import save_picture

CLASSES = ["apple", "cherries", "lemon", "orange", "pear", "plum"]
_COUNT, _EXAMPLES = 480, 1
_SIDE, _FINE = 192, 2  # drawn at twice the side, for smooth edges
_STRAY = 41  # one picture in so many is of no class

_COLOURS = {
    "apple": [(214, 52, 48), (226, 84, 52), (140, 190, 62)],
    "cherries": [(170, 22, 48), (205, 36, 52)],
    "lemon": [(248, 216, 52), (226, 214, 66)],
    "orange": [(246, 146, 32), (248, 172, 40)],
    "pear": [(176, 198, 70), (216, 196, 78)],
    "plum": [(104, 56, 140), (140, 44, 96)],
    "other": [(52, 130, 214), (40, 170, 180)],
}
_STALK, _LEAF = (104, 72, 44), (66, 146, 72)


def truth(number: int) -> str:
    """What the picture of this number shows."""
    return "other" if number % _STRAY == _STRAY - 1 else CLASSES[number % len(CLASSES)]


def demo_arguments(out: Path, count: int = _COUNT) -> dict[str, Any]:
    """Draw the pictures that are missing into a folder beside ``out``, and return the arguments that label them."""
    folder = Path(f"{out.absolute()}-pictures")
    wanted = {folder / "pool" / f"{number:03}.jpg": (truth(number), number) for number in range(count)}
    for number, name in enumerate(CLASSES * _EXAMPLES, _COUNT):
        wanted[folder / "examples" / name / f"{number}.jpg"] = name, number
    for path, (name, number) in wanted.items():
        if not path.exists():
            save_picture(path, _drawing(name, np.random.default_rng(number)))
    return {"images": [folder / "pool"], "labelled": [folder / "examples"], "classes": CLASSES, "backbone": "tiny"}


def _drawing(name: str, rng: np.random.Generator) -> np.ndarray:
    side = _SIDE * _FINE
    paper = rng.integers(232, 246) + rng.integers(-7, 8, 3)
    image = Image.new("RGB", (side, side), tuple(paper.tolist()))
    pen = ImageDraw.Draw(image)
    colour = np.clip(rng.choice(_COLOURS[name]) + rng.integers(-14, 15, 3), 0, 255)
    middle = side * complex(*rng.normal((0.5, 0.53), 0.025))
    size = side * rng.uniform(0.22, 0.31)
    turn = size * np.exp(1j * rng.normal(0, 0.3))
    angles = np.linspace(0, 2 * np.pi, 90)
    circle = np.exp(1j * angles)

    def fill(outline: np.ndarray, shade: Any, turn: complex = turn) -> None:
        points = middle + turn * outline
        pen.polygon(list(zip(points.real, points.imag, strict=True)), tuple(int(value) for value in shade))

    def oval(width: float, height: float) -> np.ndarray:
        return width * circle.real + 1j * height * circle.imag

    def body(outline: np.ndarray, at: complex = 0, shine: complex = -0.42 - 0.38j) -> None:
        fill(at + outline, colour * 0.85)
        fill(at + outline * 0.9 - (0.06 + 0.05j) * np.abs(outline).mean(), colour)
        fill(at + shine + oval(0.1, 0.19) * (0.8 + 0.6j) * np.abs(outline).mean(), colour * 0.45 + 140)

    def stalk(start: complex, end: complex) -> None:
        along = np.linspace(0, 1, 12)
        line = start + (end - start) * (along + 0.4j * along * (along - 1))
        fill(np.concatenate([line - 0.04, line[::-1] + 0.04]), _STALK)

    def leaf(at: complex) -> None:
        blade = 0.3 * (1 + circle.real) + 0.15j * circle.imag * np.abs(circle.imag) ** 0.5
        fill(at + blade * np.exp(1j * rng.choice([-0.5, -2.6])), _LEAF)

    def dent(angle: float, width: float) -> np.ndarray:
        return np.exp(-((np.angle(circle * np.exp(-1j * angle)) / width) ** 2))

    fill(1.02j + oval(0.95, 0.13), paper * 0.92, size)
    if name == "apple":
        stalk(-0.6j, 0.12 - 1.2j)
        body(oval(1.05, 1) * (1 - 0.24 * dent(-np.pi / 2, 0.3) - 0.08 * dent(np.pi / 2, 0.25)))
        leaf(0.05 - 0.98j)
    elif name == "cherries":
        for at in -0.55 + 0.45j, 0.55 + 0.55j:
            stalk(at, 0.15 - 1.1j)
            body(0.52 * circle, at, -0.2 - 0.2j)
        leaf(0.15 - 1.08j)
    elif name == "lemon":
        body(oval(1.08, 0.8) * (1 + 0.2 * (dent(0, 0.2) + dent(np.pi, 0.2))), 0.15j)
    elif name == "orange":
        body(circle)
        fill(-0.82j + oval(0.1, 0.06), _LEAF)
    elif name == "pear":
        stalk(-0.9j, 0.15 - 1.45j)
        body(0.8 * circle * (1 + 0.7 * dent(-np.pi / 2, 0.5)), 0.25j, -0.35 - 0.15j)
    elif name == "plum":
        stalk(-0.6j, 0.1 - 1.15j)
        body(oval(0.8, 0.95) * (1 - 0.1 * dent(-np.pi / 2, 0.25)), 0.05j, -0.32 - 0.35j)
    else:
        body(circle * (0.95 + 0.25 * np.cos(5 * (angles + np.pi / 2))), 0, -0.25 - 0.25j)
    return np.asarray(image.reduce(_FINE))
