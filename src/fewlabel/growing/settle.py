"""Bringing a run's labels and result into line with its check. Doing it twice changes nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np

from fewlabel.analysis.intervals import exact_interval
from fewlabel.analysis.ladder import OPEN, RIGHT
from fewlabel.analysis.pool_shares import Stratum, absorbed, pool_shares
from fewlabel.annotation.check import IS_OTHER, IS_UNCLEAR, NONE, Check
from fewlabel.annotation.questions import Questions, write_questions
from fewlabel.data.images import Images
from fewlabel.data.labels.answers import OTHER, UNCLEAR
from fewlabel.growing import label_files, report_data
from fewlabel.growing.rounds import true_precision
from fewlabel.runs.result import Promise, Result

_NEXT_STEP = ("within_reach", "sample_size", "expected", "sheet")
_SHEET = "to_label.csv"
_NO_ANSWERS = "Given labels cannot vouch for a pool: only a person's answers about it can."
_TOO_FEW = "The answers so far do not show that precision."
_REFUTED = "The answers refute the promise, so it is withdrawn, and its labels with it."


def settle(run: Path, check: Check, result: Result, fresh: np.ndarray, pictures: Callable[[], Images | None]) -> Result:
    """Rewrite the run's labels and questions, and return its new result.

    ``fresh`` are the rows that were answered just now. ``pictures`` gives the run's pool, if it can be had, for the
    images that have no file of their own.
    """
    added, asked = check.labels(), check.asked
    problems = label_files.update_labels(run, check, added, fresh)
    if (run / label_files.FOLDERS).is_dir():
        label_files.update_class_folders(run, check, added, pictures)
    result = result | {"counts": result["counts"] | {"added": int((added != NONE).sum()), "asked": asked}}
    result["precision"] = _promise(check, added, result["precision"]) | _next_step(run, check, result, pictures)
    if checked := _spot_check(check):
        result["spot_check"] = checked
    if "growth" in result:
        result["growth"] = report_data.with_labels(result["growth"], check, added, problems)
    return result | _classes(check)


def questions_for(check: Check, rows: np.ndarray, pictures: Callable[[], Images | None]) -> Questions:
    return Questions(check.classes, check.guesses.keys[rows], "asked", check.token, pictures)


def _promise(check: Check, added: np.ndarray, earlier: Promise) -> Promise:
    promise = cast(Promise, {key: value for key, value in earlier.items() if key not in _NEXT_STEP})
    if (check.guesses.hidden != NONE).any() or not check.audits:
        promise["true"] = true_precision(added, check.guesses.hidden)
    if check.audits or not (check.rankings or check.promised):
        return promise
    stands = bool((added != NONE).any())
    refuted = check.promised or (not stands and (earlier["guarantee"] != "none" or earlier.get("withdrawn", False)))
    reason = _TOO_FEW if check.asked else earlier["reason"] or (_TOO_FEW if check.answered.any() else _NO_ANSWERS)
    return promise | {
        "guarantee": "pool-sample" if stands else "none",
        "bound": check.precision if stands else None,
        "reason": "" if stands else _REFUTED if refuted else reason,
        "withdrawn": refuted,
        "calibration_labels": int(check.answered.sum()),
        "attempts": check.attempts,
        "threshold": None,
        "estimate": None,
        "assumptions": [],
        "doubtful_classes": [],
    }


def _next_step(run: Path, check: Check, result: Result, pictures: Callable[[], Images | None]) -> Promise:
    """The questions that are worth asking next, in a sheet if their pictures can be shown."""
    outlook, step = check.outlook(), Promise()
    if not outlook.size and (reach := check.within_reach()):
        step["within_reach"] = {"precision": reach[0], "added": reach[1]}
    if not outlook.questions:
        return step
    questions = questions_for(check, check.questions(check.sheet_size(outlook)), pictures)
    step |= {"sample_size": len(questions.keys), "expected": outlook.size}
    if questions.can_be_shown:
        answers = result["counts"]["asked"]
        sheet = run / (_SHEET.replace(".", f"_after_{answers}.") if answers else _SHEET)
        if not sheet.exists():  # else a person may have worked on it
            write_questions(questions, sheet)
        step["sheet"] = sheet.name
    return step


def _spot_check(check: Check) -> dict[str, Any] | None:
    """What the random answers say of the guesses that they were about.

    One that has no answer although a later one has counts as wrong for the lower end, and as right for the upper.
    """
    ranking, size = check.best()
    if ranking and (size or not check.promised):
        verdicts = ranking.verdicts(check.answers)
        sample = ranking.ladder.sample(verdicts, 0, size or ranking.ladder.rungs[0])
        rows, verdicts = ranking.rows[sample], verdicts[sample]
    else:
        rows, verdicts = check.guesses.audit_order, check.audit_verdicts()
    if not len(places := np.flatnonzero(verdicts != OPEN)):
        return None
    checked, right, drawn = len(places), int((verdicts == RIGHT).sum()), int(places[-1]) + 1
    return {
        "checked": checked,
        "right": right,
        "skipped": drawn - checked,
        "precision": right / checked,
        "interval": [exact_interval(right, drawn)[0], exact_interval(right + drawn - checked, drawn)[1]],
        "other_answers": int(np.isin(check.answers[rows], (IS_OTHER, IS_UNCLEAR)).sum()),
    }


def _classes(check: Check) -> Result:
    """Each class's share of the pool, and the classes that the model takes for commoner ones."""
    names = [*check.classes, UNCLEAR, OTHER]
    answers = np.where(check.answers < NONE, check.answers + len(names) + 1, check.answers)
    guesses, found = check.guesses.labels, Result()
    strata = _strata(check, answers)
    if whole := _uniform_sample(check, answers) or strata:
        shares, intervals = pool_shares(whole, len(names))
        found["pool_shares"] = [
            {"name": name, "share": float(share), "interval": interval.tolist()}
            for number, (name, share, interval) in enumerate(zip(names, shares, intervals, strict=True))
            if number < len(check.classes) or number in answers
        ]
    if (asked := (guesses != NONE) & (answers != NONE)).any():
        rare = absorbed(
            strata or [Stratum(guesses[guesses != NONE], guesses[asked], answers[asked])], len(check.classes)
        )
        found["absorbed"] = [{"name": names[a], "into": names[b], "taken": n, "answers": of} for a, b, n, of in rare]
    return found


def _uniform_sample(check: Check, answers: np.ndarray) -> list[Stratum]:
    """A sample that came with the labels has no guesses, so it is as if all were of the first class."""
    drawn = answers[check.guesses.sample]
    drawn = np.where(drawn == NONE, len(check.classes), drawn)  # passed over, which is "?"
    return [Stratum(0 * drawn, 0 * drawn, drawn)] if len(drawn) else []


def _strata(check: Check, answers: np.ndarray) -> list[Stratum]:
    """The part of the pool that most questions were about, the rest, and the images that were answered before."""
    ranking, size = check.best()
    if ranking is None:
        return []
    verdicts, size = ranking.verdicts(check.answers), size or int(ranking.ladder.rungs[0])
    earlier = answers[check.answered & ~np.isin(np.arange(len(answers)), ranking.rows)]
    strata = [Stratum(earlier, earlier, earlier)]
    for start, stop in (0, size), (size, len(ranking.rows)):
        sample = ranking.ladder.sample(verdicts, start, stop)
        strata.append(Stratum(ranking.labels[start:stop], ranking.labels[sample], answers[ranking.rows[sample]]))
    strata = [stratum for stratum in strata if len(stratum.guesses)]
    return strata if all(len(stratum.answers) for stratum in strata) else []
