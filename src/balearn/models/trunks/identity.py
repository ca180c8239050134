"""Whether two folders hold the same pretrained model, whatever else lies in them."""

import hashlib
from pathlib import Path

from balearn.base.seeds import digest
from balearn.models.trunks.description import DESCRIPTIONS, weight_files


def files_hash(folder: Path) -> str:
    """Of the files that a trunk is read from."""
    names = [name for name in _names(folder) if (folder / name).is_file()]
    return digest({name: _sha256(folder / name) for name in names}, 32)


def is_download_of(folder: Path, commit: str) -> bool:
    """Whether `hf download --local-dir` made it from `commit`, by the receipts that it leaves."""
    for name in _names(folder):
        file, receipt = folder / name, folder / ".cache/huggingface/download" / f"{name}.metadata"
        if file.is_file() != receipt.is_file():
            return False
        if file.is_file():
            stated = receipt.read_text(errors="replace").split()[:2]
            if stated != [commit, _sha256(file)] and stated != [commit, _git_hash(file)]:
                return False
    return True


def _names(folder: Path) -> list[str]:
    return [*DESCRIPTIONS, *weight_files(folder)]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _git_hash(path: Path) -> str:
    header = hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: header).hexdigest()
