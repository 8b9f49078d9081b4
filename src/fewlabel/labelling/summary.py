"""Where things stand, in words."""

import math

import numpy as np

from fewlabel.annotation.check import IS_UNCLEAR, NONE
from fewlabel.labelling.snapshot import Snapshot
from fewlabel.labelling.views import Goal, Offer
from fewlabel.runtime.progress import counted


def percent(share: float) -> str:
    """Rounded down, so that no more is claimed than was shown."""
    return f"{math.floor(1000 * share + 1e-6) / 10:g}%"


def option(goal: Goal) -> str:
    return f"--{goal.kind} {goal.level:g}"


def about(count: int) -> int:
    """A forecast is good to two figures at best."""
    return count if count < 20 else round(count, -max(len(str(count)) - 2, 1))


def promise(snapshot: Snapshot) -> str:
    """What the answers have shown, if anything."""
    situation, standing = snapshot.situation, snapshot.standing
    added, size, level = int((standing.labels != NONE).sum()), int(situation.pool.sum()), percent(situation.goal.level)
    unclear = int((situation.pool & (situation.answers == IS_UNCLEAR)).sum())
    if size and not situation.open.any():
        if not unclear:
            return counted(size, "A person has labelled {the one|all the} image{|s}, so no check is needed.")
        untold = counted(unclear, "Nobody could tell {n} of the images, which count{s|} as wrong")
        return f"{untold}. A person has labelled the rest: {percent(1 - unclear / size)}."
    if situation.goal.kind == "precision":
        shown = counted(added, "The model adds {n} label{|s}. The answers show, at 95% confidence, that at least ")
        return f"{shown}{level} of them are right." * bool(added)
    if added:
        shown = f"The answers show, at 95% confidence, that at least {level} of the {size - standing.uncovered:,} "
        later = counted(standing.uncovered, " That does not cover {n} further image{|s}.")
        return shown + "labels are right." + later * bool(standing.uncovered)
    if standing.bound and standing.bound >= 0.5:
        return f"So far the answers show that at least {percent(standing.bound)} of the images would be right."
    return ""


def progress(snapshot: Snapshot) -> str:
    course, standing, goal = snapshot.course, snapshot.standing, snapshot.situation.goal
    if course.phase == "finished":
        left = int(np.count_nonzero(snapshot.situation.open & (standing.labels == NONE)))
        if not standing.met:
            return f"{percent(goal.level)} {goal.kind} has not been shown."
        return counted(left, "{n} image{ is|s are} left without a label.") * bool(left)
    if course.expected is None:
        return "After a page or two there will be a forecast."
    more = counted(about(course.expected), "about {n} more answer{|s}")
    return f"{percent(goal.level)} {goal.kind} should take {more}."


def offered(offer: Offer, goal: Goal) -> str:
    instead = f"{percent(offer.goal.level)} is within reach"
    cost = counted(about(offer.answers), ", in about {n} more answer{|s}") * bool(offer.answers)
    if goal.kind == "precision":
        return f"The model is not sure enough for {percent(goal.level)} precision. {instead}{cost}."
    if not offer.answers:
        return f"{instead} as it is."
    return f"{percent(goal.level)} accuracy would take most of the images by hand. {instead}{cost}."


def sentences(snapshot: Snapshot) -> list[str]:
    return list(filter(None, [promise(snapshot), progress(snapshot)]))
