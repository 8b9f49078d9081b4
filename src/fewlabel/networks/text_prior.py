"""What a CLIP backbone knows of the classes from their names alone."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor

from fewlabel.data.labels.names import plain_name
from fewlabel.networks.initialisation import undrawn
from fewlabel.networks.weights import hub_file
from fewlabel.runtime.array_cache import remembered

CLIP_CONFIG = "open_clip_config.json"
_VOCABULARY = 49408  # of CLIP's own tokenizer. Multilingual towers need another library's.
_TEMPLATES = ("a photo of a {}.", "a photo of {}.", "a close-up photo of a {}.", "an image of {}.")
_FACE_TEMPLATES = (
    "a photo of a {} face.",
    "a photo of a {} person.",
    "a face with a {} expression.",
    "a person looking {}.",
    "a close-up of a {} facial expression.",
    "a {} looking face.",
)
#: Captions seldom call a face "neutral" or "fearful". These are other words that they have for each expression.
_LOOKS = {
    "angry": ("furious", "annoyed"),
    "contemptuous": ("scornful", "smirking"),
    "disgusted": ("revolted", "grossed out"),
    "fearful": ("scared", "terrified"),
    "happy": ("smiling", "laughing"),
    "neutral": ("expressionless", "calm"),
    "sad": ("crying", "unhappy"),
    "surprised": ("shocked", "astonished"),
}
_DESCRIPTION_TEMPLATES = ("a photo of {}.", "a close-up photo of {}.", "an image of {}.", "{}.")
_FACE_DESCRIPTION_TEMPLATES = ("a photo of a face: {}.", "a close-up of a person, {}.", "a photo of {}.", "{}.")
_FACES = ("person's face", "man's face", "woman's face", "child's face")
_OTHER_THINGS = ("thing", "animal", "plant", "vehicle", "building", "landscape", "meal", "document", "digit", "pattern")
_FILLER = {"cat", "category", "class", "cls", "cluster", "folder", "grp", "group", "img", "label", "lbl", "set", "type"}
_LOGIT_SCALE = 100.0
_NO_IMAGE_TOWER = {"layers": 1, "width": 64, "image_size": 16}  # the least that open_clip builds


def names_say_something(classes: Sequence[str]) -> bool:
    """False for names such as ``1``, ``cls_a`` or ``n0144``: each needs a real word, and letters of its own."""
    names = list(map(plain_name, classes))
    real = [{*re.findall(r"[a-z]{3,}|^[a-z]{2}$", name)} - (set() if name == "cat" else _FILLER) for name in names]
    return all(real) and len({tuple(re.findall(r"[a-z]+", name)) for name in names}) == len(names)


def _prompts(name: str, description: str | None, faces: bool) -> list[str]:
    """A description stands in for the name, whatever that is."""
    if description:
        templates = _FACE_DESCRIPTION_TEMPLATES if faces else _DESCRIPTION_TEMPLATES
        return [template.format(description.strip(" .")) for template in templates]
    words = plain_name(name), *(_LOOKS.get(plain_name(name), ()) if faces else ())
    return [template.format(word) for template in (_FACE_TEMPLATES if faces else _TEMPLATES) for word in words]


class ZeroShot:
    """Linear classifiers on a CLIP image tower's pooled features, made from words."""

    def __init__(self, repository: str, file: Path) -> None:
        self.repository, self._file = repository, file
        with safe_open(file, "pt") as weights:
            self._projection = weights.get_tensor("visual.proj").float()

    @property
    def width(self) -> int:
        """Of the image tower's features."""
        return len(self._projection)

    @staticmethod
    def can_read(file: Path) -> bool:
        """Whether the file holds both of open_clip's plain towers."""
        with safe_open(file, "pt") as weights:
            plain = {"visual.proj", "token_embedding.weight"} <= set(weights.keys())
            return plain and weights.get_slice("token_embedding.weight").get_shape()[0] == _VOCABULARY

    def weights(
        self, classes: Sequence[str], features: Tensor, faces: bool, descriptions: Mapping[str, str] | None = None
    ) -> Tensor:
        """``[classes, width]``. CLIP divides by each embedding's length; we take the mean length of ``features``."""
        texts = self._texts([_prompts(name, (descriptions or {}).get(name), faces) for name in classes])
        weights = _LOGIT_SCALE * texts @ self._projection.T / self._embed(features).norm(dim=1).mean()
        return (weights - weights.mean(0)).to(features.device)

    def share_of_faces(self, features: Tensor) -> float:
        texts = self._texts([[_TEMPLATES[0].format(name)] for name in (*_FACES, *_OTHER_THINGS)])
        nearest = (self._embed(features) @ texts.T).argmax(1)
        return float((nearest < len(_FACES)).float().mean())

    def _embed(self, features: Tensor) -> Tensor:
        return features[:, : len(self._projection)].float().cpu() @ self._projection

    def _texts(self, groups: Sequence[Sequence[str]]) -> Tensor:
        """A unit vector for each group of prompts: their mean. Cached, as the text tower is slow to load."""
        prompts = [prompt for group in groups for prompt in group]
        digest = hashlib.sha256(repr((self.repository, prompts)).encode()).hexdigest()
        embeddings = torch.from_numpy(remembered(digest, lambda: self._encode(prompts), "texts"))
        return F.normalize(torch.stack([rows.mean(0) for rows in embeddings.split(list(map(len, groups)))]), dim=1)

    @torch.no_grad()
    def _encode(self, prompts: Sequence[str]) -> np.ndarray:
        """Only the text tower is built at its full size: the whole model would take several times as long."""
        import open_clip

        config = json.loads(hub_file(self.repository, CLIP_CONFIG).read_text(encoding="utf-8"))["model_cfg"]
        tokens = open_clip.tokenize(list(prompts), config["text_cfg"]["context_length"])
        # Attention is causal, so a context cut to the longest prompt gives the same result in a fraction of the time.
        length = int(tokens.argmax(1).max()) + 1  # the token that ends a text is the highest
        text = config["text_cfg"] | {"context_length": length}
        with torch.random.fork_rng(devices=[]), undrawn():
            model = open_clip.CLIP(config["embed_dim"], _NO_IMAGE_TOWER, text, config.get("quick_gelu", False)).eval()
        del model.visual, model.logit_scale
        with safe_open(self._file, "pt") as weights:
            state = {name: weights.get_tensor(name) for name in model.state_dict()}
        model.load_state_dict(state | {"positional_embedding": state["positional_embedding"][:length]})
        return torch.cat([model.encode_text(batch, normalize=True) for batch in tokens[:, :length].split(256)]).numpy()
