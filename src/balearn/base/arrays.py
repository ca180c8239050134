"""Arrays and a JSON record in one safetensors file, with a checksum over both."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from balearn.base.errors import DamagedFileError
from balearn.base.storage import FORMAT_VERSION, atomic_path, check_format

Arrays = Mapping[str, np.ndarray]


def write_arrays(path: Path, record: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps({"format": FORMAT_VERSION, **record})
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(dict(arrays), {"balearn": text, "crc32": _checksum(text, arrays)}))


def read_arrays(path: Path) -> tuple[dict[str, Any], Arrays]:
    try:
        with safe_open(path, framework="numpy") as file:
            metadata, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        intact = metadata["crc32"] == _checksum(metadata["balearn"], arrays)
    except (SafetensorError, KeyError, TypeError, ValueError):
        intact = False
    if not intact:
        raise DamagedFileError(f"{path} is damaged")
    record = json.loads(metadata["balearn"])
    check_format(record, path)
    return record, arrays


def _checksum(text: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.tobytes(), checksum)
    return str(checksum)
