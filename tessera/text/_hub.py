"""Checkpoints by their names on the Hugging Face hub."""

import errno
import glob
from pathlib import Path
from typing import Any

from tessera._extras import require
from tessera._native import Refusal
from tessera.text import _folder

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOTDIR)


def _late_bar() -> type:
    """The hub's progress bar, on a terminal only, and not for files that are here already."""
    bar = require("huggingface_hub.utils", "text").tqdm

    def start(self: Any, *arguments: Any, **settings: Any) -> None:
        late = {"disable": None, "delay": 1, "leave": False}
        bar.__init__(self, *arguments, **settings | late)

    return type("LateBar", (bar,), {"__init__": start})


def _download(hub: Any, name: str, revision: str | None, files: list[str]) -> Path:
    patterns = [glob.escape(file) for file in files]
    settings = {"revision": revision, "allow_patterns": patterns, "tqdm_class": _late_bar()}
    try:
        return Path(hub.snapshot_download(name, **settings))
    except MemoryError:
        raise
    except Exception as error:  # each version of the client has its own classes for the network
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            cache = require("huggingface_hub.constants", "text").HF_HUB_CACHE
            message = f"{cache}: {error.strerror}; HF_HOME moves that cache"
            raise Refusal("file_unwritable", message) from error
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        message = f"{name} is no file or folder here, and the hub did not give it: {cause}"
        raise Refusal("model_not_found", message) from error


def fetch(source: str) -> Path:
    """The folder in the hub's cache of "owner/name" or "owner/name@revision".

    Only what converting reads is fetched. With no network, the copy that is cached stands.
    """
    hub, (name, _, revision) = require("huggingface_hub", "text"), source.partition("@")
    folder = _download(hub, name, revision or None, _folder.descriptions(None))
    commit = folder.name  # the branch may move between these steps
    if _folder.modules(folder):
        _download(hub, name, commit, _folder.descriptions(folder))
    return _download(hub, name, commit, _folder.weights(folder))
