"""Files of pretrained weights: from the model hub, or from the folder that its earlier downloads are kept in."""

import errno
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)

from fewlabel.errors import FewlabelError
from fewlabel.runtime.clock import off_the_clock
from fewlabel.runtime.files import explained
from fewlabel.runtime.progress import say


def downloaded(repository: str, *files: str) -> Path | None:
    """The first of these files that is on this machine."""
    found = (try_to_load_from_cache(repository, file) for file in files)
    return next((Path(path) for path in found if isinstance(path, str)), None)


def hub_file(repository: str, *files: str) -> Path:
    """The first of these files that the repository has, downloaded on first use."""
    if here := downloaded(repository, *files):
        return here
    say(f"Downloading {repository}. This happens once, and is not counted in the time budget.")
    advice = f"It has no {' or '.join(files)}. Choose another --backbone"
    for file in files:
        try:
            with off_the_clock():
                return Path(hf_hub_download(repository, file))
        except Exception as error:  # the hub's HTTP client has many unrelated exceptions
            if isinstance(error, LocalEntryNotFoundError) or not isinstance(error, EntryNotFoundError):
                raise _failure(repository, _advice(error)) from error
    raise _failure(repository, advice)


def _advice(error: Exception) -> str:
    if isinstance(error, GatedRepoError):
        return "Its owner asks you to accept terms on its page there. Do that and run 'hf auth login'"
    if isinstance(error, RepositoryNotFoundError):
        return "It is private, or no longer there. Choose another --backbone"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        return f"{explained(error)} You can also set HF_HOME to another folder for downloads"
    cause = str(error.__cause__ or error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
    return f"{cause}. If this machine is offline, connect it to the internet"


def _failure(repository: str, advice: str) -> FewlabelError:
    return FewlabelError(
        f"Could not download the backbone {repository} from huggingface.co. {advice}, or give --backbone a folder of "
        "timm weights, or use --tune scratch, which needs no download."
    )
