"""Backbone families, against a hub that is a folder."""

import errno
import json
from unittest import mock

import numpy as np
import open_clip
import pytest
import timm
import torch
from huggingface_hub import errors
from safetensors.torch import save_file
from torch import nn

from fewlabel import FewlabelError
from fewlabel.networks import weights
from fewlabel.networks.backbones import build_stages, describe, find_family, pretrained_weights
from fewlabel.networks.text_prior import CLIP_CONFIG

CLIP, BOTH_TOWERS = "vit_base_patch32_clip_224.laion2b", "open_clip_model.safetensors"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def download(_, file):
        if not (tmp_path / file).exists():
            raise errors.EntryNotFoundError(file)
        return tmp_path / file

    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(weights, "hf_hub_download", download)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "quick"),
    [
        ("timm/vit_base_patch32_clip_224.openai", True),
        ("vit_base_patch16_clip_224.metaclip_400m", True),
        ("vit_base_patch32_clip_224.laion400m_e32", True),
        ("vit_base_patch32_clip_quickgelu_224.openai", True),
        ("vit_base_patch16_clip_224.laion400m_e32", False),
        ("vit_base_patch32_clip_224.openai_ft_in1k", False),
    ],
)
def test_clip_gets_the_activation_it_was_trained_with_by_name_and_from_a_folder(name, quick, tmp_path):
    architecture, tag = name.removeprefix("timm/").split(".")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture, "pretrained_cfg": {"tag": tag}}))
    for backbone in name, str(tmp_path):
        described = describe(backbone, 128, 48)
        assert (described.name.count("quickgelu"), described.stretch) == (quick, None)


@pytest.mark.parametrize("name", [CLIP, "resnet50_clip_gap.openai", "eva02_base_patch16_clip_224.merged2b"])
def test_an_image_tower_alone_serves_without_a_prior(hub, name):
    (file := hub / "model.safetensors").touch()
    family = find_family(name)
    family.place_patches(nn.Identity(), file)
    assert (family.weights(), family.zero_shot(file), family.further_files(file)) == (file, None, [])


def test_weights_that_are_only_pickled_are_read_without_running_code(hub):
    model = timm.create_model("test_resnet")
    torch.save(model.state_dict(), hub / "pytorch_model.bin")
    with mock.patch.object(torch, "load", wraps=torch.load) as load:
        stages = build_stages(describe("test_resnet", 32, 32), pretrained_weights("test_resnet"))
    assert [call.kwargs["weights_only"] for call in load.call_args_list] == [True]
    assert torch.equal(next(stages[0].parameters()), next(model.parameters()))


def test_a_smaller_input_gets_the_middle_of_the_trained_positions(hub):
    save_file({"visual.positional_embedding": torch.arange(17.0)[:, None]}, hub / BOTH_TOWERS)
    stem = nn.ParameterDict({"pos_embed": torch.zeros(1, 5, 1)})
    find_family(CLIP).place_patches(stem, hub / BOTH_TOWERS)
    assert stem["pos_embed"].flatten().tolist() == [0, 6, 7, 10, 11]


def tiny_clip(hub, vocabulary):
    config = {
        "embed_dim": 8,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 16, "layers": 1, "width": 64, "patch_size": 8},
        "text_cfg": {"context_length": 20, "vocab_size": vocabulary, "width": 16, "heads": 2, "layers": 1},
    }
    save_file(open_clip.CLIP(**config).state_dict(), hub / BOTH_TOWERS)
    (hub / CLIP_CONFIG).write_text(json.dumps({"model_cfg": config}))
    return find_family(CLIP).zero_shot(pretrained_weights(CLIP))


def test_words_are_read_as_by_open_clips_whole_model(hub):
    zero_shot, prompts = tiny_clip(hub, 49408), ["a happy face", "a photo of a ( ! ) maple tree.", "far too " * 20]
    model = open_clip.CLIP(**json.loads((hub / CLIP_CONFIG).read_text())["model_cfg"]).eval()
    open_clip.load_checkpoint(model, str(hub / BOTH_TOWERS))
    whole = model.encode_text(open_clip.tokenize(prompts, 20), normalize=True).detach()
    for count in 1, 2, 3:
        np.testing.assert_allclose(zero_shot._encode(prompts[:count]), whole[:count], atol=1e-5)


def test_a_text_tower_with_another_tokenizer_gives_no_prior(hub):
    assert tiny_clip(hub, 1000) is None


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (ConnectionError(), "connect it to the internet"),
        (errors.LocalEntryNotFoundError("offline"), "connect it to the internet"),
        (errors.EntryNotFoundError("404"), "has no model.safetensors"),
        (errors.GatedRepoError("403", response=mock.MagicMock()), "accept terms"),
        (errors.RepositoryNotFoundError("404", response=mock.MagicMock()), "no longer there"),
        (OSError(errno.ENOSPC, "No space left on device"), "make room"),
    ],
)
def test_a_failed_download_names_its_cause_and_the_ways_out(hub, monkeypatch, error, advice):
    monkeypatch.setattr(weights, "hf_hub_download", mock.Mock(side_effect=error))
    with pytest.raises(FewlabelError, match=rf"Could not download .*resnet18.*{advice}.*--tune scratch") as raised:
        pretrained_weights("resnet18")
    assert ("internet" in str(raised.value)) == ("internet" in advice)
