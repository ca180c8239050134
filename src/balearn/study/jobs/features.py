"""A frozen trunk's features, computed once for every cell of a study, a shard at a time."""

from pathlib import Path

import numpy as np
import torch

from balearn.base.arrays import read_arrays, write_arrays
from balearn.base.errors import DamagedFileError
from balearn.base.storage import remove_partial_files
from balearn.data.prepared import load_prepared
from balearn.data.splits import pool_indices, test_indices
from balearn.models.trunks.pretrained import Encoder, revision
from balearn.study.plan.jobs import FeaturesJob
from balearn.study.progress import Progress

SHARD = 256


def compute_features(
    job: FeaturesJob, root: Path, shards: Path, device: torch.device, progress: Progress
) -> None:
    """Write `job.output` from `shards`, which stay: Snakemake may delete an orphan's output."""
    data = load_prepared(root / job.prepared)
    images = {"train": data.train_images, "test": data.test_images}
    wanted = {
        "train": pool_indices(data.train_labels, job.subset),
        "test": test_indices(data.test_labels, job.subset),
    }
    work = [
        (shards / f"{split}-{start:09}.safetensors", split, indices[start : start + SHARD])
        for split, indices in wanted.items()
        for start in range(0, len(indices), SHARD)
    ]
    remove_partial_files(shards)
    revised = revision(job.trunk)
    left = [shard for shard in work if not _is_kept(shard[0], shard[2], revised, progress)]
    progress.begin(len(work) - len(left), len(work))
    if left:
        encode = Encoder(job.trunk, device)
        for done, (path, split, indices) in enumerate(left, len(work) - len(left) + 1):
            features = encode(torch.from_numpy(images[split][indices])).numpy()
            write_arrays(path, {"revision": revised}, {"indices": indices, "features": features})
            progress.advance(done)
    arrays = {}
    for split, indices in wanted.items():
        parts = [read_arrays(path)[1]["features"] for path, owner, _ in work if owner == split]
        arrays[f"{split}_features"] = np.concatenate(parts)
        arrays[f"{split}_used"] = np.isin(np.arange(len(images[split])), indices)
    write_arrays(root / job.output, {"trunk": job.trunk}, arrays)


def load_features(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Of the training and test sets, by original position. Images not in the study get zeros."""
    _, arrays = read_arrays(path)

    def spread(split: str) -> np.ndarray:
        used, features = arrays[f"{split}_used"], arrays[f"{split}_features"]
        whole = np.zeros((len(used), features.shape[1]), np.float32)
        whole[used] = features
        return whole

    return spread("train"), spread("test")


def _is_kept(path: Path, indices: np.ndarray, revised: int, progress: Progress) -> bool:
    if not path.exists():
        return False
    try:
        record, arrays = read_arrays(path)
        return record.get("revision", 0) == revised and np.array_equal(arrays["indices"], indices)
    except DamagedFileError as error:
        progress.notify(f"{error}; computing it again")
        return False
