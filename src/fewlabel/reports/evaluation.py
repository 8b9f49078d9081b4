"""What ``evaluate`` prints, and the page that it writes. Both are made from its result alone."""

from collections.abc import Mapping
from typing import Any

from fewlabel.reports.page import NAMED_CLASSES, templates
from fewlabel.reports.summary import score_line
from fewlabel.runtime.progress import counted, listed

Scored = Mapping[str, Any]

_PRINTED_GROUPS, _PRINTED_GAPS = 30, 12
_PAGE_CELLS = 3000  # recalls; beyond this, the page shows the classes with gaps and the weakest


def evaluation_lines(scored: Scored) -> list[str]:
    lines = [score_line("Accuracy", scored), f"Expected calibration error: {scored['ece']:.3f}."]
    if unfamiliar := _unfamiliar(scored):
        lines.append(unfamiliar)
    if "by" not in scored:
        return lines
    by = scored["by"]
    lines += ["", f"By {by['column']}, with 95% intervals:"]
    for group in sorted(by["groups"], key=lambda group: group["accuracy"])[:_PRINTED_GROUPS]:
        images = counted(group["count"], "{n} image{|s}")
        images += f", of which {group['unfamiliar']:,} unlike the training images" * bool(group["unfamiliar"])
        lines.append(f"  {group['name']}: accuracy {_share(group['accuracy'], group['interval'])} on {images}")
        recalls = [
            one for one in zip(scored["classes"], group["recall"], group["recall_intervals"], strict=True) if one[2]
        ]
        title = "recall"
        if len(recalls) > NAMED_CLASSES:
            title, recalls = "lowest recall", sorted(recalls, key=lambda one: one[1])[:5]
        lines.append(f"    {title}: " + ", ".join(f"{name} {_share(share, span, 0)}" for name, share, span in recalls))
    if (more := len(by["groups"]) - _PRINTED_GROUPS) > 0:
        lines.append(counted(more, "  {n} more {group scores|groups score} no lower. --out or --json gives all."))
    gaps = _gap_sentences(scored)
    lines += ["", _verdict(by), *(f"  {sentence}" for sentence in gaps[:_PRINTED_GAPS])]
    if len(gaps) > _PRINTED_GAPS:
        lines.append(f"  --out or --json gives the other {len(gaps) - _PRINTED_GAPS:,}.")
    if left_out := _left_out(by):
        lines.append(left_out)
    return lines


def evaluation_page(scored: Scored) -> str:
    view: dict[str, Any] = {"scored": scored, "by": scored.get("by"), "unfamiliar": _unfamiliar(scored)}
    if by := scored.get("by"):
        marks = {(name, gap["class"]): sign for gap in by["gaps"] for name, sign in _sides(gap, scored)}
        with_gaps = {name for _, name in marks}
        order = sorted(
            (label for label, recall in enumerate(scored["recall"]) if recall is not None),
            key=lambda label: (scored["classes"][label] not in with_gaps, scored["recall"][label]),
        )
        shown = sorted(order[: max(1, _PAGE_CELLS // len(by["groups"]))])
        view |= {"verdict": _verdict(by), "gaps": _gap_sentences(scored), "left_out": _left_out(by), "marks": marks}
        view |= {"shown": shown, "hidden": len(order) - len(shown)}
    return templates().get_template("evaluation.html").render(view)


def _share(share: float, interval: list[float], digits: int = 1) -> str:
    return f"{share:.{digits}%} ({100 * interval[0]:.{digits}f} to {100 * interval[1]:.{digits}f})"


def _unfamiliar(scored: Scored) -> str:
    message = "{n} {image is|images are} unlike the training images, and scored all the same."
    return counted(scored["unfamiliar"], message) if scored["unfamiliar"] else ""


def _verdict(by: Scored) -> str:
    if not by["comparisons"]:
        return "All images are of one group, so there is nothing to compare."
    tried = counted(by["comparisons"], "{n} comparison{|s}")
    if not by["gaps"]:
        return f"No gap exceeds noise, in {tried}. That does not show the groups to be equal: see the intervals."
    return counted(len(by["gaps"]), "{n} {gap exceeds|gaps exceed} noise, allowing for ") + f"{tried}:"


def _others(gap: Scored, scored: Scored) -> list[str]:
    """The groups that the gap's own was set against."""
    label = None if gap["class"] is None else scored["classes"].index(gap["class"])
    present = (group for group in scored["by"]["groups"] if label is None or group["class_counts"][label])
    return [group["name"] for group in present if group["name"] not in (gap["group"], *gap["set_aside"])]


def _sides(gap: Scored, scored: Scored) -> list[tuple[str, int]]:
    """The groups that a gap shows to be higher (1) or lower (-1)."""
    sign, others = 1 if gap["difference"] > 0 else -1, _others(gap, scored)
    return [(gap["group"], sign), *((name, -sign) for name in others if len(others) == 1)]


def _gap_sentences(scored: Scored) -> list[str]:
    groups, sentences = {group["name"]: group for group in scored["by"]["groups"]}, []
    for gap in scored["by"]["gaps"]:
        others, group = _others(gap, scored), groups[gap["group"]]
        what = "Accuracy" if gap["class"] is None else f"Recall of {gap['class']}"
        rest = "the others" + (f" but {listed(gap['set_aside'], 3)}" if gap["set_aside"] else "")
        least, most = sorted(100 * abs(end) for end in gap["interval"])
        sentence = (
            f"{what} is {gap['value']:.1%} for {gap['group']}, against {gap['others']:.1%} for "
            f"{others[0] if len(others) == 1 else rest}: "
            f"{least:.1f} to {most:.1f} points {'lower' if gap['difference'] < 0 else 'higher'}."
        )
        # The share of the gap that would be there if each class were recognised equally well in every group.
        by_mix = (group["expected_accuracy"] - scored["accuracy"]) / (group["accuracy"] - scored["accuracy"] or 1)
        if gap["class"] is None and by_mix > 0.5:
            sentence += " The groups' different mixes of classes could explain most of that."
        sentences.append(sentence)
    return sentences


def _left_out(by: Scored) -> str:
    """A face detector can fail one group more often than another, and the scores do not show that."""
    scored = {group["name"]: group["count"] for group in by["groups"]}
    parts = [f"{count:,} of {count + scored.get(name, 0):,} for {name}" for name, count in by["left_out"].items()]
    return f"Not scored, as unreadable or without a clear face: {'; '.join(parts)}." if parts else ""
