"""A run's result in a few lines, for the terminal."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from fewlabel.runs.result import Accuracies, Counts, NextStep, Promise, Result, WeakClass, baseline_name, main_split
from fewlabel.runtime.progress import counted, listed
from fewlabel.runtime.shell import command

_TITLES = {
    "test": "Test accuracy",
    "validation": "Validation accuracy",
    "estimate": "Accuracy estimated from held-out labels",
}
_CONDITIONS = {
    "pool-sample": "at 95% confidence, as random answers about this pool show",
    "assumes-same-source": "at about 95% confidence, if the labelled images are a fair draw from the pool's source",
}
_NAMED = 3


def score_line(title: str, scored: Mapping[str, Any]) -> str:
    low, high = scored["interval"]
    images = counted(scored["count"], "{n} image{|s}")
    balanced = scored["balanced_accuracy"]
    mean = "no balanced figure, as a class is unscored" if balanced is None else f"balanced {balanced:.1%}"
    return (
        f"{title}: {scored['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) on {images}; "
        f"{mean}; always the commonest class {scored['majority_rate']:.1%}."
    )


def summary_lines(result: Result, run: Path) -> list[str]:
    split = main_split(result)
    mix = ", for the pool's mix of classes" if split == "estimate" and "class_shares" in result else ""
    lines = [score_line(_TITLES[split] + mix, result[split])] if split else []
    if split and (even := other_adjustment(result[split])):
        lines.append(f"With --balanced, which treats all classes as equally common: {_plain_and_balanced(even)}.")
    if split and "comparison" in result:
        lines.append(f"With {baseline_name(result)}: {_plain_and_balanced(result['baseline'][split])}.")
    lines += result["verdict"]
    if weakest := result.get("weakest"):
        named = "; ".join(f"{weak['name']} ({weakness(weak)})" for weak in weakest)
        lines.append(f"{'Weakest' if split else 'Least sure'} {counted(len(weakest), 'class{|es}')}: {named}.")
    if result.get("examples"):
        which = "each class that has no label" if split else "each class"
        lines.append(f"The report shows the surest and least sure images of {which}. Look at them first.")
    if step := result.get("next"):
        lines += [f"Next: {step['reason']}", f"  {next_command(step, run)}"]
        if step["command"][1] == "suggest":
            lines.append(f"Or label the whole pool in your browser: {command('fewlabel', 'label', run)}")
    return lines + growth_lines(result, run)


def other_adjustment(scored: Mapping[str, Any]) -> Accuracies | None:
    """The scores with ``--balanced``, unless they are the same."""
    even = scored.get("with_balanced")
    return even if even and even["recall"] != scored["recall"] else None


def weakness(weak: WeakClass) -> str:
    if "recall" in weak:
        found = f"{weak['recall']:.0%} of {counted(weak['count'], '{n} image{|s}')} found"
        return f"{found}, most often taken for {weak['taken_for']}"
    if not weak["count"]:
        return "given to no image"
    return f"given to {counted(weak['count'], '{n} image{|s}')}, typically {weak['confidence']:.0%} sure"


def next_command(step: NextStep, run: Path) -> str:
    """As it is typed where the run's folder is called ``run``."""
    program, verb, _, *options = step["command"]
    placed = [run / word if before == "--out" else word for before, word in pairwise([verb, *options])]
    return command(program, verb, run, *placed)


def _plain_and_balanced(scored: Accuracies) -> str:
    balanced = scored["balanced_accuracy"]
    return f"{scored['accuracy']:.1%}" + ("" if balanced is None else f", balanced {balanced:.1%}")


def growth_lines(result: Result, run: Path) -> list[str]:
    """What a growing run added, what it can promise, and what to do next. Nothing for any other run."""
    if "precision" not in result:
        return []
    precision, counts = result["precision"], result["counts"]
    lines = [_promise_line(precision, counts), *(f"It assumes: {each}" for each in precision.get("assumptions", []))]
    if precision.get("true") is not None:
        lines.append(f"By the hidden labels, {precision['true']:.1%} of the added labels are right.")
    if "spot_check" in result:
        lines.append(_spot_check_line(result["spot_check"]))
    if doubtful := precision.get("doubtful_classes"):
        lines.append(f"Nothing was added to classes whose guesses may be mostly wrong: {', '.join(doubtful)}.")
    lines += [
        f"'{rare['name']}' is being absorbed: {rare['taken']} of its {rare['answers']} images among the answers were "
        f"taken for a commoner class, most often '{rare['into']}'. Give it more labels, and grow again."
        for rare in result.get("absorbed", [])[:_NAMED]
    ]
    if shares := sorted(result.get("pool_shares", []), key=lambda each: -each["share"]):
        named = [f"{s['name']} {s['share']:.0%} ({s['interval'][0]:.0%} to {s['interval'][1]:.0%})" for s in shares]
        lines.append(f"Shares of the pool, by the random answers: {listed(named)}. Counting labels.csv would mislead.")
    if counts.get("review"):
        lines.append(
            f"Given labels that look wrong: {counts['review']:,}. They are unchanged, and listed in review.csv."
        )
    return lines + _next_lines(result, run)


def how_to_answer(classes: Sequence[str]) -> str:
    return (
        f"From the top down, write each image's class ({listed(classes)}) into the column 'label': "
        "'other' if it is none of them, and '?' if you cannot tell."
    )


def _promise_line(precision: Promise, counts: Counts) -> str:
    if not counts["added"]:
        guesses = " Every guess is in the column 'suggested' of labels.csv." * ("asked" in counts)
        return f"No labels were added at a precision of {_asked(precision)}. {precision['reason']}".strip() + guesses
    share = counts["added"] / counts["unlabelled"]
    line = counted(counts["added"], "Added {n} model-made label{|s}") + f", {share:.1%} of the pool."
    if precision["guarantee"] == "none":
        return f"{line} {precision['reason']} Nothing is promised about their precision."
    earlier = "An earlier promise was refuted, and is withdrawn. " * precision.get("withdrawn", False)
    return f"{earlier}{line} At least {_asked(precision)} of them are right, {_CONDITIONS[precision['guarantee']]}."


def _next_lines(result: Result, run: Path) -> list[str]:
    precision, lines = result["precision"], []
    if reach := precision.get("within_reach"):
        labels = counted(reach["added"], "{n} label{|s}")
        lines.append(
            f"{_asked(precision)} seems out of reach with these labels. Give more, or grow again with --precision "
            f"{reach['precision']:g}, which should add about {labels}."
        )
    if not (size := precision.get("sample_size")):
        return lines
    gain = precision.get("expected", 0) - result["counts"]["added"]
    hope = f"should add about {gain:,} {'more ' * bool(result['counts']['added'])}labels" if gain > 0 else "would tell"
    sheet = run / precision.get("sheet", "questions.csv")
    lines.append(counted(size, "About {n} answer{|s} ") + f"{hope}. You may stop at any time.")
    if "sheet" not in precision:
        lines.append(
            f"Draw the questions with: {command('fewlabel', 'spot-check', run, '--count', size, '--out', sheet)}"
        )
    lines.append(f"Open {sheet}. {how_to_answer(result['classes'])}")
    return [*lines, f"Then run: {command('fewlabel', 'spot-check', run, '--answers', sheet)}"]


def _asked(precision: Promise) -> str:
    return f"{100 * precision['asked']:g}%"


def _spot_check_line(checked: Mapping[str, Any]) -> str:
    low, high = checked["interval"]
    line = (
        f"Spot check: {checked['right']:,} of {checked['checked']:,} guesses were right "
        f"(95% interval {low:.1%} to {high:.1%})."
    )
    if checked["skipped"]:
        line += counted(checked["skipped"], " The interval allows for the {n} that {was|were} passed over.")
    if checked["other_answers"]:
        line += f" Answers that name no class, or were left blank, count as wrong: {checked['other_answers']:,}."
    return line
