"""The defaults that need no measurement: those of each tuning mode, and the expression study's protocol."""

from typing import Any

from fewlabel.networks.architecture import Architecture
from fewlabel.recipes.settings import Settings

HEAD_STEPS = 400
FACE_INNER_LAYERS = 2

#: What ``auto`` does with faces where it has the time, on a CPU and on a GPU.
TUNED_ON_CPU: dict[str, Any] = {"tune": "last:4", "pool_views": 1}
TUNED_ON_GPU: dict[str, Any] = {"tune": "all", "batch_size": 32}

PAPER: dict[str, Any] = {
    "backbone": "resnet50",
    "steps": 2**20,
    "batch_size": 64,
    "passes": "joint",
    "optimiser": "sgd",
    "learning_rate": 0.03,
    "weight_decay": 5e-4,
    "ema_decay": 0.999,
}
PAPER_DIFFERENCES = """\
The expression study's protocol: ResNet-50 from scratch, SGD at 0.03, batch 64, 2^20 steps, one joint pass.
Where this run differs from the study and its code:
- It reports the last averaged weights. The study's code reports the best of many checks on the test images.
- Labelled images are not also in the pool, as the paper says and its code does not.
- Copies of test images, repeated images and blank images are left out of training.
- The weight average warms up, so that shortened runs do not keep their initial weights.
- The weak view shifts by an eighth of the side, not by 4 px at any size.
- The study gives no image size. Ours is the images' own, up to 224 px, unless --size is given.
- Each method has the corrections that docs/methods.md lists."""


def tuning_defaults(settings: Settings, architecture: Architecture, on_cpu: bool) -> dict[str, Any]:
    """The optimiser belongs to the tuning mode, and is the same for every method."""
    run = settings.run
    if run.tune == "head":
        return {
            "optimiser": "adam",
            "learning_rate": 1.5e-4,
            "head_rate": 10.0,
            "weight_decay": 0.0,
            "batch_size": 64,
            # Class names already say most of what a few labels could, so the labels may change less.
            "ridge": 0.6 if run.name_prior and run.face_prompts else 0.1,
        }
    batch_size = 16 if on_cpu else 64
    if run.tune == "scratch":
        return {"optimiser": "sgd", "learning_rate": 0.03, "weight_decay": 5e-4, "batch_size": batch_size}
    shared = {"optimiser": "adamw", "weight_decay": 0.05, "warmup": 0.1, "batch_size": batch_size}
    if settings.own is not None:
        return shared | {"learning_rate": 1e-3}
    if "img_size" in architecture.arguments:  # transformers take far smaller steps than convolutional networks
        return shared | {"learning_rate": 3e-5, "head_rate": 10.0, "layer_decay": 0.85}
    return shared | {"learning_rate": 3e-4, "head_rate": 2.0, "layer_decay": 0.9}


def teacher_settings(settings: Settings, architecture: Architecture, labelled: int) -> Settings:
    """A head's own defaults in place of the tuning's. It reads no view but the plain one."""
    inner_layers = FACE_INNER_LAYERS * settings.run.face_prompts
    head = settings.changed(tune="head", inner_layers=inner_layers, labelled_views=1, warmup=0.0, launch="auto")
    head = head.changed(**tuning_defaults(head, architecture, on_cpu=True))
    return head.changed(steps=enough_steps(head, labelled, 0))


def enough_steps(settings: Settings, labelled: int, pool: int) -> int:
    """Steps beyond which more time would be wasted, so that a small job ends well before its budget."""
    run = settings.run
    if run.tune == "head":
        return max(HEAD_STEPS, 4 * labelled // run.batch_size)
    if settings.method.taught and run.tune != "scratch":
        # Any longer, and it learns its labels and its teacher's faults by heart.
        for_pool = min(2 * pool // pool_batch(settings), 200 if run.cached else 800)
        return max(60, 2 * labelled // run.batch_size, for_pool)
    least, labelled_epochs, pool_epochs = (1000, 200, 100) if run.tune == "scratch" else (100, 8, 4)
    return max(least, labelled_epochs * labelled // run.batch_size, pool_epochs * pool // max(pool_batch(settings), 1))


def pool_batch(settings: Settings) -> int:
    """Pool images in a step."""
    return settings.run.batch_size * settings.method_settings.unlabelled_ratio if settings.method.uses_pool() else 0  # type: ignore[attr-defined]
