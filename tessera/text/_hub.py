"""Checkpoints by their names on the Hugging Face hub."""

import errno
import glob
from pathlib import Path
from typing import Any

from tessera._extras import require
from tessera._native import Refusal
from tessera.text import _folder

_CAUSE_LETTERS = 300
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOTDIR)


def _late_bar() -> type:
    """The hub's progress bar, on a terminal only, and not for files that are here already."""
    bar = require("huggingface_hub.utils", "text").tqdm

    def start(self: Any, *arguments: Any, **settings: Any) -> None:
        late = {"disable": None, "delay": 1, "leave": False}
        bar.__init__(self, *arguments, **settings | late)

    return type("LateBar", (bar,), {"__init__": start})


def _download(name: str, revision: str | None, files: list[str], failure: Exception | None) -> Path:
    """After a `failure` to reach the model, only the hub's cache is searched."""
    hub, patterns = require("huggingface_hub", "text"), [glob.escape(file) for file in files]
    settings = {"allow_patterns": patterns, "local_files_only": failure is not None}
    try:
        return Path(
            hub.snapshot_download(name, revision=revision, tqdm_class=_late_bar(), **settings)
        )
    except MemoryError:
        raise
    except Exception as error:  # each version of the client has its own classes for the network
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            cache = require("huggingface_hub.constants", "text").HF_HUB_CACHE
            message = f"{cache}: {error.strerror}; HF_HOME moves that cache"
            raise Refusal("file_unwritable", message) from error
        lines = str(failure or error.__cause__ or error).split("\n")
        cause = " ".join(filter(None, lines))[:_CAUSE_LETTERS]
        message = f"{name} is no file or folder here, and the hub did not give it: {cause}"
        raise Refusal("model_not_found", message) from error


def _failure_to_reach(name: str, revision: str | None) -> Exception | None:
    """A download would wait for ever on a hub that does not answer, so this asks first."""
    hub = require("huggingface_hub", "text")
    seconds = require("huggingface_hub.constants", "text").HF_HUB_ETAG_TIMEOUT
    try:
        listed = hub.model_info(name, revision=revision, timeout=seconds).siblings or []
    except Exception as error:
        return error
    suffixes = {Path(file.rfilename).suffix for file in listed}
    if suffixes and ".safetensors" not in suffixes:
        message = f"{name} has no safetensors, and weights that are pickled are never opened"
        raise Refusal("unsupported_setting", message)
    return None


def fetch(source: str) -> Path:
    """The folder in the hub's cache of "owner/name" or "owner/name@revision".

    Only what converting reads is fetched. With no network, the copy that is cached stands.
    """
    name, _, revision = source.partition("@")
    failure = _failure_to_reach(name, revision or None)
    folder = _download(name, revision or None, _folder.descriptions(None), failure)
    commit = folder.name  # the branch may move between these steps
    if _folder.modules(folder):
        _download(name, commit, _folder.descriptions(folder), failure)
    return _download(name, commit, _folder.weights(folder), failure)
