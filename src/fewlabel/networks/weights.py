"""Finding a backbone's pretrained weights, on disk or on the model hub."""

import difflib
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.models import PretrainedCfg, get_pretrained_cfg

from fewlabel.clock import off_the_clock
from fewlabel.errors import FewlabelError
from fewlabel.networks.small import SMALL_BACKBONES
from fewlabel.progress import say

CLIP_WEIGHTS, CLIP_CONFIG = "open_clip_model.safetensors", "open_clip_config.json"


def timm_config(name: str) -> PretrainedCfg:
    """timm's record of a model. OpenAI's CLIP weights are given the activation that they were trained with."""
    name = name.removeprefix("timm/")
    quick = name.replace("_clip_", "_clip_quickgelu_")
    if name.endswith(".openai") and timm.is_model(quick):
        name = quick
    if not timm.is_model(name):
        close = difflib.get_close_matches(name, [*SMALL_BACKBONES, *timm.list_models()], 3)
        raise FewlabelError(
            f"Unknown backbone '{name}': it is no timm model, no folder, and none of {', '.join(SMALL_BACKBONES)}."
            + (f" Close names: {', '.join(close)}." if close else "")
        )
    try:
        return get_pretrained_cfg(name) or PretrainedCfg(architecture=name)
    except RuntimeError as error:
        known = ", ".join(timm.list_pretrained(name.split(".")[0] + ".*")) or "none"
        raise FewlabelError(f"timm has no weights named '{name}'. For that model it has: {known}.") from error


def clip_repository(name: str) -> str | None:
    """The hub repository with both towers, if the backbone is a CLIP image tower that was not fine-tuned."""
    if not timm.is_model(name.removeprefix("timm/")):
        return None
    config = timm_config(name)
    is_clip = "_clip_" in str(config.architecture) and config.tag and "ft_" not in config.tag
    return config.hf_hub_id if is_clip else None


def weights_file(name: str) -> Path:
    """The pretrained weights of a timm model, downloaded on first use."""
    config = timm_config(name)
    if not config.hf_hub_id:
        raise FewlabelError(f"The backbone '{name}' has no pretrained weights on the hub. Use --tune scratch.")
    return hub_file(config.hf_hub_id, CLIP_WEIGHTS if clip_repository(name) else "model.safetensors")


def hub_file(repository: str, file: str) -> Path:
    cached = try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    say(f"Downloading {file} of {repository}. This happens once, and is not counted in the time budget.")
    try:
        with off_the_clock():
            return Path(hf_hub_download(repository, file))
    except Exception as error:  # the hub's HTTP client has many unrelated exceptions
        raise FewlabelError(
            f"Could not download the backbone {repository} from huggingface.co ({type(error).__name__}). Connect to "
            "the internet, give --backbone a folder of timm weights, or use --tune scratch, which needs no download."
        ) from error
