"""Small networks under the default backbones' names, in a hub cache of their own, and pictures that they can read.

The stand-in for CLIP takes the pictures of ``EXPRESSIONS`` for faces and those of ``FRUITS`` for something else, and it
knows the name of each class. A test asks for the fixture ``stand_ins``, and then calls fewlabel as a user would.
"""

import json
import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
import open_clip
import timm
import torch
import torch.nn.functional as F
from huggingface_hub import constants
from PIL import Image, ImageDraw
from safetensors.torch import save_file

CLIPS = "vit_base_patch32_clip_224.openai", "vit_base_patch16_clip_224.openai", "vit_large_patch14_clip_224.openai"
DINOS = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
STUDENT = "resnet18.a1_in1k"

#: Classes differ in colour, since that is what a network with random weights can see.
EXPRESSIONS = {"angry": (235, 120, 110), "happy": (235, 200, 110), "sad": (200, 160, 190)}
FRUITS = {"blueberry": (40, 70, 190), "lime": (60, 190, 50), "olive": (40, 130, 130)}

_DEPTH = 6  # the least that has two inner layers, and a trunk before ``last:4``
_WORDS = "face", "plant", *EXPRESSIONS, *FRUITS
_TEXT_WIDTH = 16


def pictures(classes, count, seed=0, side=32):
    """``count`` pictures of each class, and their class names: an oval of its colour, on blotches of their own."""
    rng, names, images = np.random.default_rng(seed), list(classes) * count, []
    for name in names:
        image = Image.new("RGB", (side, side), (110, 110, 110))
        box = np.array([0, 0, side, side]) + rng.integers(-2, 3, 4)
        ImageDraw.Draw(image).ellipse(box.tolist(), tuple(np.add(classes[name], rng.integers(-12, 13, 3)).tolist()))
        blotches = np.kron(rng.normal(0, 30, (8, 8, 1)), np.ones((side // 8, side // 8, 1)))
        images.append(np.clip(np.asarray(image) + blotches, 0, 255).astype(np.uint8))
    return np.array(images), names


def write_pictures(folder, classes, count, seed=0, loose=False):
    """Files are named ``<seed>-<number>.png``, and the classes take turns."""
    for number, (image, name) in enumerate(zip(*pictures(classes, count, seed), strict=True)):
        path = folder / ("" if loose else name) / f"{seed}-{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return folder


def write_hub(hub, width=32):
    """The files of every default backbone, laid out as the hub's client keeps its downloads."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        config, clip = _clip(width)
        dino = timm.create_model(DINOS[0], **_sizes(DINOS[0], width))
        resnet = timm.create_model(STUDENT, zero_init_last=False)
        for name, values in dino.named_parameters():
            if name.endswith("gamma"):  # timm starts each block as the identity
                values.fill_(1)
    for name in CLIPS:
        save_file(clip.state_dict(), _snapshot(hub, name) / "open_clip_model.safetensors")
        (_snapshot(hub, name) / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    for name in DINOS:
        save_file(dino.state_dict(), _snapshot(hub, name) / "model.safetensors")
    save_file(resnet.state_dict(), _snapshot(hub, STUDENT) / "model.safetensors")
    return hub


@contextmanager
def standing_in(hub, cache, width=32):
    """Within the block, this process builds the small networks, and downloads nothing.

    The cache must be apart from that of real weights, since it keeps the embeddings of words by the model's name.
    """
    create = timm.create_model

    def create_small(name, *arguments, **keywords):
        return create(name, *arguments, **keywords | _sizes(name, width))

    with (
        mock.patch.object(timm, "create_model", create_small),
        mock.patch.multiple(constants, HF_HUB_CACHE=str(hub), HF_HUB_OFFLINE=True),
        mock.patch.dict(os.environ, FEWLABEL_CACHE=str(cache)),
    ):
        yield


def _sizes(name, width):
    if name.replace("_quickgelu", "").split(".")[0] not in {known.split(".")[0] for known in CLIPS + DINOS}:
        return {}
    return {"embed_dim": width, "depth": _DEPTH, "num_heads": 2, "patch_size": 32 if "_clip_" in name else 28}


def _snapshot(hub, name):
    repository, revision = hub / f"models--timm--{name}", "0" * 40
    for folder in repository / "refs", repository / "snapshots" / revision:
        folder.mkdir(parents=True, exist_ok=True)
    (repository / "refs" / "main").write_text(revision)
    return repository / "snapshots" / revision


def _clip(width):
    config = {
        "embed_dim": _TEXT_WIDTH,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 224, "layers": _DEPTH, "width": width, "head_width": width // 2, "patch_size": 32},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": _TEXT_WIDTH, "heads": 1, "layers": 1},
    }
    clip = open_clip.CLIP(**config).eval()
    _count_words(clip)
    _match_pictures_to_words(clip)
    return config, clip


def _count_words(clip):
    """Make the text tower a bag of words, with a direction for each of ``_WORDS``. It hardly notices any other."""
    block, identity = clip.transformer.resblocks[0], torch.eye(_TEXT_WIDTH)
    for values in clip.positional_embedding, *block.attn.parameters(), *block.mlp.parameters():
        values.zero_()
    for values in block.attn.in_proj_weight[-_TEXT_WIDTH:], block.attn.out_proj.weight, clip.text_projection:
        values.copy_(identity)
    clip.token_embedding.weight.normal_(std=1e-4)
    clip.token_embedding.weight[open_clip.tokenize(list(_WORDS))[:, 1]] = identity[: len(_WORDS)]


def _match_pictures_to_words(clip):
    """Fit the image tower's projection by least squares, which stands in for pretraining."""
    images, names = pictures(EXPRESSIONS | FRUITS, 20, seed=1000)
    pixels = F.interpolate(torch.from_numpy(images).permute(0, 3, 1, 2) / 255, 224, mode="bicubic")
    mean, std = torch.tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD])[..., None, None]
    clip.visual.positional_embedding.mul_(0.1)  # so that it sees the same at every size
    clip.visual.proj = None
    features = clip.visual((pixels - mean) / std)
    captions = [f"{name} {'face' if name in EXPRESSIONS else 'plant'}" for name in names]
    texts = clip.encode_text(open_clip.tokenize(captions), normalize=True)
    ridge = features.T @ features + 10 * torch.eye(features.shape[1])
    clip.visual.proj = torch.nn.Parameter(torch.linalg.solve(ridge, features.T @ texts).contiguous())
