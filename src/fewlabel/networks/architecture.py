"""How a network is described to a saved model, in terms that need no torch."""

from typing import Any, Literal

from pydantic import BaseModel

Precision = Literal["float32", "bfloat16", "float16", "int8"]
"""``int8`` is for a frozen transformer's matrix products, and a trained tail's when it predicts."""


class Architecture(BaseModel, frozen=True, extra="forbid"):
    """All that is needed to build a backbone again, without its weights."""

    name: str
    arguments: dict[str, Any] = {}
    size: int
    stretch: Literal["pillow"] | None = None
    """Enlarge images with Pillow's bicubic kernel, as in pretraining, and not with torch's sharper one."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    beside: "Architecture | None" = None
    """A second frozen backbone, whose features follow this one's."""

    def with_beside(self, other: "Architecture") -> "Architecture":
        """The second reads what was enlarged for the first, and its kind minds the kernel more."""
        return self.model_copy(update={"beside": other, "stretch": other.stretch})
