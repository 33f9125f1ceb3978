"""Files of the Hugging Face Hub, named `hf://owner/repo[@revision][/file]`."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pipeline.errors import DeviceError, ModelError

ADDRESS = re.compile(r"hf://(?P<repo>[\w.-]+/[\w.-]+)(@(?P<revision>[\w.-]+))?(/(?P<file>.*))?")


def fetch(address: str, usual_names: Sequence[str], beside: bool = False) -> Path:
    """The file that the address names, else the first of `usual_names`; or, `beside` it, one of those."""
    parts = ADDRESS.fullmatch(address)
    if not parts or ".." in "/".join([address, *usual_names]).split("/"):
        raise ModelError(f"{address} is not of the form hf://owner/repo or hf://owner/repo/file")
    repo, revision, file = parts["repo"], parts["revision"] or "main", parts["file"]
    folder = PurePosixPath(file or "").parent
    names = [file] if file and not beside else [str(folder / name) for name in usual_names]
    snapshot = _snapshot(repo, revision)
    cached = next(filter(os.path.isfile, (snapshot / name for name in names)), None)
    # A shard must come from the same commit as its index, even if the branch has moved since.
    return cached or _download(address, repo, snapshot.name if beside else revision, names)


def _snapshot(repo: str, revision: str) -> Path:
    """Look in the Hub's documented cache layout: importing its client takes longer than loading most models."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    root = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    folder = Path(os.path.expandvars(os.path.expanduser(root)), f"models--{repo.replace('/', '--')}")
    with suppress(OSError, ValueError):
        revision = (folder / "refs" / revision).read_text().strip()
    return folder / "snapshots" / revision


def _download(address: str, repo: str, revision: str, names: Sequence[str]) -> Path:
    from huggingface_hub import errors, hf_hub_download

    for name in names:
        try:
            return Path(hf_hub_download(repo, name, revision=revision))
        except errors.RemoteEntryNotFoundError:
            continue
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
            raise ModelError(f"{address} does not exist, or is private and needs `hf auth login`") from None
        except Exception as error:  # the client passes on those of its HTTP library, which changes between releases
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise DeviceError(f"cannot download {address}: {cause}\nPass a local file as `weights` instead.") from None
    raise ModelError(f"{address} has no file {' or '.join(names)}")
