"""Reopening a finished run, to choose what a person should label next."""

import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.analysis.coverage_sampling import MOST_CANDIDATES, need, pick_covering
from fewlabel.analysis.foreign import unit_features
from fewlabel.analysis.retrieval import likeliest
from fewlabel.annotation.check import NONE
from fewlabel.annotation.questions import Questions
from fewlabel.data.images import Images
from fewlabel.data.labels.names import match_names
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.growing.samples import draw_sample
from fewlabel.growing.task import Task
from fewlabel.model.card import model_folder, read_card
from fewlabel.model.classifier import Model
from fewlabel.model.grey import in_grey
from fewlabel.runs.folder import read_result
from fewlabel.runs.reopen import PASS_AGAIN, reopen
from fewlabel.runtime.progress import duration, listed, say

_CANDIDATES_FOR_A_PICK, _LEAST_CANDIDATES = 30, 4000
_DECODING_SHARE = 0.3  # of the time, at most
_LEAST_DECODED = 500
_BLOCK_SECONDS = 20.0


@dataclass(frozen=True)
class Reopened:
    task: Task
    seed: int
    inputs: list[Path]

    @staticmethod
    def of(
        run: Path, sources: Mapping[str, Any], most: int | None = None, seconds: float | None = None, least: int = 0
    ) -> "Reopened":
        """``sources`` stand in for those that the run had in memory, which its settings file cannot name.

        Of the pool it takes at ``most`` so many images, and no more than a command of so many ``seconds`` can decode,
        as long as that leaves a choice for ``least`` questions.
        """
        result = read_result(run)
        request, listing = reopen(run, learnt_classes(run), sources)
        if result["counts"]["labelled"] and not listing.counts.labelled:
            raise FewlabelError(f"{run / 'settings.toml'} names no labelled images. {PASS_AGAIN}")
        settings = request.before_planning().run
        wanted = min(most or listing.counts.pool, listing.counts.pool)
        if seconds is not None and (affordable := max(_decodable(listing, settings.side, seconds), 2 * least)) < wanted:
            say(f"There is time to open {affordable:,} of the {listing.counts.pool:,} unlabelled images.")
            most = affordable
        task = Task.of(listing.load(settings.side, most), listing.roles)
        if not len(task.pool):
            raise FewlabelError(f"{run} has no unlabelled images to choose from. {PASS_AGAIN}")
        return Reopened(task, settings.seed, listing.paths)


def learnt_classes(run: Path) -> list[str]:
    """Its model's. That of a labelled folder may have learnt ``other`` beside the user's classes, or be missing."""
    classes = read_result(run)["classes"]
    return read_card(model_folder(run)).classes if (run / "model").is_dir() else classes


def _decodable(listing: Listing, side: int, seconds: float) -> int:
    """How long a first part of the pool a command of so many seconds can open."""
    stored = listing.stored_hashes(side)[1] != 0
    if (~stored).sum() <= _LEAST_DECODED:
        return len(stored)
    affordable = max(_DECODING_SHARE * seconds / listing.seconds_per_image(side), _LEAST_DECODED)
    return int(np.searchsorted((~stored).cumsum(), affordable, "right"))


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """A name with commas is a list, unless a class is called so."""
    names = [part for name in names for part in ([name] if match_names([name], classes) else name.split(","))]
    found = match_names(names, classes)
    if unknown := [f"'{name}'" for name in names if name not in found]:
        raise FewlabelError(
            f"This run has no class {listed(unknown)}. Its classes are: {listed(classes, 30)}. To look for another, "
            "train again and name it in --classes: it needs no labels."
        )
    return list(dict.fromkeys(classes.index(found[name]) for name in names))


def random_questions(task: Task, count: int, seed: int) -> Questions:
    rows, token = draw_sample(task, count, seed)
    return Questions(task.classes, task.pool.keys[rows], "given", token, lambda: task.pool)


def useful_questions(
    task: Task, model: Model, count: int, answered: Container[str] = (), seconds: float = np.inf
) -> Questions:
    """From a part of the pool, which lies in random order: a larger one would take longer and yield the same kinds."""
    if count > MOST_CANDIDATES // 2:
        raise FewlabelError(f"Choose at most {MOST_CANDIDATES // 2:,} images at a time, or add --random.")
    pool = _unanswered(task, answered)[: min(max(_CANDIDATES_FOR_A_PICK * count, _LEAST_CANDIDATES), MOST_CANDIDATES)]
    passes = 1 if model.network.head_only else 2  # a tuned network computes the features apart
    candidates, probabilities = _classified(model, pool, count, seconds / passes)
    both = Images.join([task.labelled, candidates])
    features, known = unit_features(model.embeddings(both)), both.labels >= 0
    needs = need(probabilities, np.bincount(task.labelled.labels, minlength=len(task.classes)))
    covering = features[known] if known.any() else np.zeros_like(features[:1])
    rows = pick_covering(features[~known], covering, needs, count)
    return Questions(task.classes, candidates.keys[rows], "asked", "", lambda: candidates, probabilities[rows])


def class_questions(
    task: Task, model: Model, wanted: Sequence[int], count: int, answered: Container[str], seconds: float
) -> Questions:
    """The pool images that are likeliest to be of the wanted classes."""
    candidates, probabilities = _classified(model, _unanswered(task, answered), count, seconds)
    rows = likeliest(probabilities, wanted, candidates.groups, count)
    return Questions(task.classes, candidates.keys[rows], "asked", "", lambda: candidates, probabilities[rows])


def _unanswered(task: Task, answered: Container[str]) -> Images:
    pool = task.pool[(task.unclassed == NONE) & [key not in answered for key in task.pool.keys]]
    if not len(pool):
        raise FewlabelError("Every unlabelled image of this run has been answered.")
    return pool


def _classified(model: Model, pool: Images, least: int, seconds: float) -> tuple[Images, np.ndarray]:
    """As many images as the model can read in this time, with their probabilities. A head reads cached ones at once."""
    end = time.monotonic() + seconds
    hashes = (in_grey(pool) if model.card.grey else pool).hashes
    cached = model.cache.view().holds(hashes) if model.cache else np.zeros(len(pool), bool)
    order, done = np.argsort(~cached, kind="stable"), int(cached.sum()) * model.network.head_only
    parts, block = [model.probabilities(pool[order[:done]])], model.trunk.batch
    if done < len(pool) and np.isfinite(seconds):
        say(f"Reading unlabelled images with the model, for at most {duration(max(seconds, 0))}.")
    while done < len(pool) and ((start := time.monotonic()) < end or done < least):
        parts.append(model.probabilities(pool[order[done : done + block]]))
        done, now = done + len(parts[-1]), time.monotonic()
        batches = block / model.trunk.batch * min(end - now, _BLOCK_SECONDS) / max(now - start, 1e-3)
        block = model.trunk.batch * max(int(batches), 1)
    if done < len(pool):
        say(f"There was time for {done:,} of {len(pool):,} images. More --minutes would choose among more.")
    read = np.argsort(order[:done])  # so that the choice does not depend on what was cached
    return pool[order[:done][read]], np.concatenate(parts)[read]
