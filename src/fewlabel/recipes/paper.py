"""The expression study's protocol, for ``--preset paper``."""

from typing import Any

PROTOCOL: dict[str, Any] = {
    "backbone": "resnet50",
    "steps": 2**20,
    "batch_size": 64,
    "passes": "joint",
    "optimiser": "sgd",
    "learning_rate": 0.03,
    "weight_decay": 5e-4,
    "ema_decay": 0.999,
}
DIFFERENCES = """\
The expression study's protocol: ResNet-50 from scratch, SGD at 0.03, batch 64, 2^20 steps, one joint pass.
Where this run differs from the study and its code:
- It reports the last averaged weights. The study's code reports the best of many checks on the test images.
- Labelled images are not also in the pool, as the paper says and its code does not.
- Copies of test images, repeated images and blank images are left out of training.
- The weight average warms up, so that shortened runs do not keep their initial weights.
- The weak view shifts by an eighth of the side, not by 4 px at any size.
- The study gives no image size. Ours is the images' own, up to 224 px, unless --size is given.
- Each method has the corrections that docs/methods.md lists."""
