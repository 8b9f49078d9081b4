"""``export``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import FewlabelError, naming_memory, needing_extra
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.distributed import refuse_several
from fewlabel.runtime.files import PathLike, guarded

if TYPE_CHECKING:
    from torch import nn


@naming_memory()
@within_limit()
def export(
    run: PathLike,
    *,
    out: PathLike,
    small: bool = False,
    balanced: bool = False,
    backbone: nn.Module | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write a model as one ONNX file that holds its preprocessing and class names, and check it against the model.

    With ``small``, first distil the run into a compact network; ``settings`` are then ``train``'s, such as ``minutes``
    or ``unlabelled``. Returns ``bytes`` and ``difference``, and with ``small`` the student's ``agreement`` and scores.
    With ``balanced``, the file treats all classes as equally common.
    """
    refuse_several("export")
    clock, run, out = Clock(), Path(run), Path(out)
    if out.suffix.lower() != ".onnx":
        raise FewlabelError(f"The name of an exported file must end in .onnx, and {out} does not.")
    if settings and not small:
        raise FewlabelError(f"{', '.join(settings)} would do nothing without --small.")
    with needing_extra("onnx", "Exporting"):
        from fewlabel.model.onnx_runtime import runtime

        runtime()
        import onnxscript  # noqa: F401
    import numpy as np

    from fewlabel.model.onnx_export import export_onnx
    from fewlabel.model.storage import load_model
    from fewlabel.networks.feature_cache import FeatureCache
    from fewlabel.reports.summary import score_line
    from fewlabel.runs.distillation import distil
    from fewlabel.runtime.progress import say

    figures: dict[str, Any] = {}
    halved = False
    with guarded(out):
        model = load_model(run, settings.get("device", "auto") if small else "cpu", backbone)
        model = model.as_balanced() if balanced else model
        if small:
            distilled = distil(run, model.with_cache(FeatureCache(model.trunk)), settings, clock)
            student, figures, card = distilled.student, distilled.figures, model.card
            if card.to_balanced and not card.balanced:  # the two models' calibrated logits are alike
                student = student.with_balancing(
                    np.array(card.to_balanced) * student.card.temperature / card.temperature
                )
            model, halved = student, distilled.pretrained
            say(f"The small model agrees with the run's on {figures['agreement']:.1%} of images that it never saw.")
        say("Exporting the model, and checking the file against it.")
        figures |= {"difference": export_onnx(model, out, halved), "bytes": out.stat().st_size}
    if "test" in figures:
        say(score_line("Test accuracy of the small model", figures["test"]))
        say(f"The run's model: {figures['teacher']['test']['accuracy']:.1%}.")
    say(f"Wrote {out} ({figures['bytes'] / 1e6:.1f} MB). It matches the model to {figures['difference']:.0e}.")
    return figures
