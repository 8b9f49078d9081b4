"""What a CLIP backbone knows of the classes from their names alone."""

import hashlib
import json
import re
from collections.abc import Sequence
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
_FACES = ("person's face", "man's face", "woman's face", "child's face")
_OTHER_THINGS = ("thing", "animal", "plant", "vehicle", "building", "landscape", "meal", "document", "digit", "pattern")
_FILLER = {"cat", "category", "class", "cls", "cluster", "folder", "grp", "group", "img", "label", "lbl", "set", "type"}
_LOGIT_SCALE = 100.0
_NO_IMAGE_TOWER = {"layers": 1, "width": 64, "image_size": 16}  # the least that open_clip builds


def names_say_something(classes: Sequence[str]) -> bool:
    """False for names such as ``1``, ``cls_a`` or ``n0144``: each needs a real word that tells it from the others."""
    words = []
    for name in map(plain_name, classes):
        found = re.findall(r"[a-z]{3,}|^[a-z]{2}$", name)
        words.append(tuple(word for word in found if word not in _FILLER or name == "cat"))
    return all(words) and len(set(words)) == len(words)


class ZeroShot:
    """Linear classifiers on a CLIP image tower's pooled features, made from words."""

    def __init__(self, repository: str, file: Path) -> None:
        self.repository, self._file = repository, file
        with safe_open(file, "pt") as weights:
            self._projection = weights.get_tensor("visual.proj").float()

    @staticmethod
    def can_read(file: Path) -> bool:
        """Whether the file holds both of open_clip's plain towers."""
        with safe_open(file, "pt") as weights:
            plain = {"visual.proj", "token_embedding.weight"} <= set(weights.keys())
            return plain and weights.get_slice("token_embedding.weight").get_shape()[0] == _VOCABULARY

    def weights(self, classes: Sequence[str], features: Tensor, faces: bool) -> Tensor:
        """``[classes, width]``. CLIP divides by each embedding's length; we take the mean length of ``features``."""
        texts = self._texts([plain_name(name) for name in classes], _FACE_TEMPLATES if faces else _TEMPLATES)
        weights = _LOGIT_SCALE * texts @ self._projection.T / self._embed(features).norm(dim=1).mean()
        return (weights - weights.mean(0)).to(features.device)

    def share_of_faces(self, features: Tensor) -> float:
        nearest = (self._embed(features) @ self._texts([*_FACES, *_OTHER_THINGS], _TEMPLATES[:1]).T).argmax(1)
        return float((nearest < len(_FACES)).float().mean())

    def _embed(self, features: Tensor) -> Tensor:
        return features[:, : len(self._projection)].float().cpu() @ self._projection

    def _texts(self, names: Sequence[str], templates: Sequence[str]) -> Tensor:
        """A unit vector for each name: the mean over the templates. Cached, as the text tower is slow to load."""
        prompts = [template.format(name) for name in names for template in templates]
        digest = hashlib.sha256(repr((self.repository, prompts)).encode()).hexdigest()
        embeddings = remembered(digest, lambda: self._encode(prompts), "texts")
        return F.normalize(torch.from_numpy(embeddings).view(len(names), len(templates), -1).mean(1), dim=1)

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
