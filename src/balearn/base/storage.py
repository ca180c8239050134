"""Reading and writing a study's files: whole or not at all, versioned, and never pickled."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from balearn.base.errors import DamagedFileError, InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

FORMAT_VERSION = 1
# Of plans and checkpoints. Other files keep format 1, so that an older balearn can read them.
NEWEST_FORMAT = 2
PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        if durable:
            _flush(scratch)
        scratch.replace(path)
        if durable:
            _flush(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed writer left. The caller must hold the folder's lock."""
    for scratch in folder.glob(f".*{PARTIAL_SUFFIX}"):
        scratch.unlink(missing_ok=True)


def set_aside(path: Path, suffix: str) -> Path:
    """Rename a file that is in the way, to a name that nothing else has."""
    names = (f"{path.name}{f'.{number}' * (number > 1)}{suffix}" for number in count(1))
    return path.rename(next(new for new in map(path.with_name, names) if not os.path.lexists(new)))


def check_format(record: Mapping[str, Any], path: Path) -> None:
    if record["format"] > NEWEST_FORMAT:
        raise InputError(
            f"{path} has format {record['format']}, and this balearn reads up to "
            f"{NEWEST_FORMAT}: upgrade balearn"
        )


def json_bytes(record: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT_VERSION, **record}, indent=1).encode() + b"\n"


def write_json(path: Path, record: Mapping[str, Any], *, durable: bool = True) -> None:
    with atomic_path(path, durable=durable) as scratch:
        scratch.write_bytes(json_bytes(record))


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        check_format(record, path)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from error
    del record["format"]
    return record


def write_table(
    path: Path,
    rows: Sequence[Mapping[str, Any]] | pd.DataFrame | pa.Table,
    metadata: Mapping[str, Any],
) -> None:
    """Write Parquet with page checksums, and `metadata` as JSON under the key `balearn`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if isinstance(rows, Sequence):
        table = pa.Table.from_pylist(list(rows))
    elif isinstance(rows, pa.Table):
        table = rows
    else:
        table = pa.Table.from_pandas(rows, preserve_index=False)
    record = json.dumps({"format": FORMAT_VERSION, **metadata})
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        pq.write_table(
            table.replace_schema_metadata({"balearn": record}), file, write_page_checksum=True
        )


def read_table(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    """A table written by `write_table`, and its metadata."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
            metadata = json.loads(table.schema.metadata[b"balearn"])
            check_format(metadata, path)
        except InputError:
            raise
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            raise DamagedFileError(f"{path} is damaged: {error}") from error
    return table, metadata
