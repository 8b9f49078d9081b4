"""Whether a run uses the class names, and why a run that needs them cannot."""

from fewlabel.errors import FewlabelError
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.candidates import (
    shows_faces,
)
from fewlabel.recipes.draft import Draft
from fewlabel.recipes.learner import FACE_INNER_LAYERS
from fewlabel.runtime.progress import counted, listed
from fewlabel.runtime.shell import command


def use_class_names(draft: Draft, backbone: Backbone) -> None:
    from fewlabel.networks.text_prior import names_say_something

    run, lacking = draft.settings().run, draft.lacking
    if backbone.zero_shot is None:
        if lacking:
            raise FewlabelError(f"{without_labels(lacking)} Only a pretrained CLIP backbone can read a name.")
        if run.name_prior or run.descriptions:
            raise FewlabelError(
                f"{'name_prior' if run.name_prior else 'descriptions'} needs a pretrained CLIP backbone."
            )
        return
    if draft.is_open("face_prompts"):
        draft.chosen["face_prompts"] = shows_faces(backbone, draft.listing)
    draft.default(name_prior=names_say_something(draft.meanings()))
    settings = draft.settings()
    if (lacking or run.descriptions) and not settings.run.name_prior:
        cause = f"{without_labels(lacking)} " if lacking else ""
        if "name_prior" in draft.options.values:
            raise FewlabelError(f"{cause}This run needs the class names, so leave out name_prior=false.")
        example = command("--set", f'descriptions={{"{draft.listing.classes[0]}"="a red apple"}}')
        raise FewlabelError(
            f"{cause}Some class names do not say what the class shows. Describe each such class, as in {example}."
        )
    alone = not settings.run.beside
    if settings.run.face_prompts and settings.tuning.head_only and alone and draft.is_open("inner_layers"):
        draft.chosen["inner_layers"] = FACE_INNER_LAYERS
        backbone.divide(settings.tuning, FACE_INNER_LAYERS)


def without_labels(classes: list[str]) -> str:
    return f"{counted(len(classes), '{n} class{ has|es have} no labelled image')}: {listed(classes)}."
