"""What the loop shows to whoever asks a person. ``dataclasses.asdict`` turns each of these into plain JSON."""

from dataclasses import dataclass, field
from typing import Literal

Phase = Literal["waiting", "teaching", "checking", "finished"]
"""``waiting``: there is nothing to ask until more images are read, or the model has learnt. Ask again shortly."""

Shelf = Literal["answers", "given", "doubtful", "model", "unclear", "unreadable"]
"""``doubtful``: a person's labels that the model firmly contradicts. ``model``: its guesses, the least sure first."""


@dataclass(frozen=True)
class Goal:
    kind: Literal["accuracy", "precision"]
    level: float


@dataclass(frozen=True)
class Item:
    """One image. A check question has nothing but its id."""

    id: int
    name: str = ""
    """The file's name, to be shown as text."""
    guess: str = ""
    """A class or ``other``."""
    confidence: float | None = None
    alternatives: list[str] = field(default_factory=list)
    """The next likeliest classes."""
    label: str = ""
    """A person's: a class, ``other`` or ``?``."""
    source: str = ""
    """``given``, ``asked``, ``model`` for a guess under a promise, or empty."""
    problem: str = ""


@dataclass(frozen=True)
class Page:
    phase: Phase
    items: list[Item]
    """For teaching, grouped by guess. For checking, in mixed order."""


@dataclass(frozen=True)
class Found:
    """One stretch of a longer list."""

    items: list[Item]
    total: int


@dataclass(frozen=True)
class ClassCount:
    name: str
    description: str
    labelled: int
    """By a person."""
    guessed: int


@dataclass(frozen=True)
class Offer:
    """A goal within reach, and about how many more answers it takes."""

    goal: Goal
    answers: int


@dataclass(frozen=True)
class Status:
    version: int
    """Changes with every answer, undo and edit."""
    phase: Phase
    goal: Goal
    classes: list[ClassCount]
    images: int
    read: int
    """Of the images, the unreadable ones included."""
    unreadable: int
    asked: int
    """Images that have an answer."""
    given: int
    added: int
    """The model's labels that stand under a promise."""
    met: bool
    """Whether the answers have shown the goal."""
    estimate: float | None
    """The share of all images that is thought to be right now. It is no promise."""
    expected: int | None
    """About how many more answers the goal takes. None while it is too early to say."""
    offer: Offer | None
    """Set where the goal needs most of the images by hand."""
    can_undo: bool
    faces: bool
    summary: str
    """Where things stand, in a sentence or two."""
    notes: list[str]
    """What the person should know besides, such as that images were added."""
    error: str
    """Why reading or learning has stopped, if it has. Saved answers are safe."""


@dataclass(frozen=True)
class Picture:
    content: bytes
    media_type: str
