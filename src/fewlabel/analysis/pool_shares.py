"""Each class's share of a pool, from a model's guesses and random answers about some of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.analysis.intervals import exact_interval

_LEAST_TAKEN, _COMMONER = 3, 1.5


class Stratum(NamedTuple):
    """A part of the pool. Where an image's label is known, it stands in for the guess."""

    guesses: np.ndarray
    sampled_guesses: np.ndarray
    answers: np.ndarray
    """For a random sample of it."""


def pool_shares(strata: Sequence[Stratum], kinds: int) -> tuple[np.ndarray, np.ndarray]:
    """The shares, and their 95% intervals as [kinds, 2]. Each stratum needs at least one answer.

    In each stratum, the images that were guessed to be of a kind and those that were not are counted apart, and each
    count is bounded exactly. The bounds are joined by adding their distances from the estimate in squares (Zou and
    Donner's MOVER).
    """
    total = sum(len(stratum.guesses) for stratum in strata)
    shares, reaches = np.zeros(kinds), np.zeros((kinds, 2))
    for guesses, sampled, answers in strata:
        guessed = np.bincount(guesses, minlength=kinds)
        for kind in range(kinds):
            for is_guess, size in (True, guessed[kind]), (False, len(guesses) - guessed[kind]):
                found = answers[(sampled == kind) == is_guess] == kind
                rate = found.mean() if len(found) else float(is_guess)
                shares[kind] += rate * size / total
                reaches[kind] += np.square((np.array(exact_interval(found.sum(), len(found))) - rate) * size / total)
    intervals = (shares[:, None] + np.sqrt(reaches) * [-1, 1]).clip(0, 1)
    return (shares / shares.sum()).clip(*intervals.T), intervals


def absorbed(strata: Sequence[Stratum], kinds: int) -> list[tuple[int, int, int, int]]:
    """The first ``kinds`` classes of which a third or more seem to be taken for far commoner ones.

    For each: the class, the one that took most of it, how many of its answers were taken, and how many there are.
    """
    everything, guesses, answers = (np.concatenate(column) for column in zip(*strata, strict=True))
    weights = np.concatenate([np.full(len(part.answers), len(part.guesses) / len(part.answers)) for part in strata])
    commonness, found = np.bincount(everything, minlength=kinds), []
    for kind in np.unique(answers[answers < kinds]):
        own = answers == kind
        taken = own & (commonness[guesses] > _COMMONER * commonness[kind])
        if taken.sum() >= _LEAST_TAKEN and weights[taken].sum() >= weights[own].sum() / 3:
            found.append((int(kind), int(np.bincount(guesses[taken]).argmax()), int(taken.sum()), int(own.sum())))
    return found
