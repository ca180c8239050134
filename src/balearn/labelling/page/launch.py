"""Starting the page: its folder, its address, its first images and the model's process."""

import os
import random
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import uvicorn

from balearn.base.cache import cache_folder, cache_scratch
from balearn.base.errors import DamagedFileError, InputError
from balearn.base.locks import try_lock
from balearn.base.seeds import digest
from balearn.base.storage import atomic_path, json_bytes, read_json, remove_partial_files
from balearn.base.wording import some_of
from balearn.data.images.files import list_folder
from balearn.data.labels.reading import read_labels
from balearn.data.scan import scan
from balearn.labelling.options import labelling_options
from balearn.labelling.page import edits
from balearn.labelling.page.desk import Desk
from balearn.labelling.page.messages import Catalogue
from balearn.labelling.page.process import Job, ModelProcess
from balearn.labelling.page.routes import make_app
from balearn.labelling.page.table import LabelTable, with_the_pages_labels

MOST_AT_ONCE = 200
_REDIRECT = "open-balearn.html"
_FIRST_LOOK = 60  # files that are read before the page opens


def make_job(images: str, out: str | None, settings: dict[str, Any], batch: int) -> Job:
    labelling_options(settings).check_function()
    folder = Path(os.path.abspath(Path(images).expanduser()))  # noqa: PTH100 (keeps a link's name)
    place = Path(out).expanduser() if out else folder.parent / f"{folder.name}-labelled"
    if place.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{place} is inside the images' folder: choose an --out outside it")
    if batch > MOST_AT_ONCE:
        raise InputError(f"the page shows up to {MOST_AT_ONCE} images at once, not {batch:,}")
    return Job(folder, place.absolute(), settings, batch)


@contextmanager
def open_desk(job: Job, label_files: Sequence[Path], say: Callable[[str], None]) -> Iterator[Desk]:
    settings, paths = labelling_options(job.settings).settings, list_folder(job.folder).images
    random.Random(settings.seed).shuffle(paths)
    if not (found := scan(job.folder, paths[: (known := _FIRST_LOOK)])).contents:
        found, known = scan(job.folder, paths), len(paths)
    if not found.contents:
        reasons = some_of([f"{path}: {reason}" for path, reason in found.unreadable.items()])
        raise InputError(f"{job.folder} holds no readable image{': ' * bool(reasons)}{reasons}")
    try:
        lock = try_lock(job.out / ".lock")
    except OSError as error:
        raise InputError(f"cannot write in {job.out} ({error.strerror}): choose --out") from error
    if lock is None:
        raise InputError(f"another `balearn label` is using {job.out}: open its page, or stop it")
    with lock:
        remove_partial_files(job.out)
        (job.out / _REDIRECT).unlink(missing_ok=True)
        table = LabelTable(job.out)
        if files := [file for file in label_files if file.resolve() != table.path.resolve()]:
            contents = cache(lambda: scan(job.folder, sorted(paths)).contents)
            encoding, notices = settings.data.encoding, list[str]()
            with cache_scratch() as scratch:
                files = [
                    with_the_pages_labels(f, scratch / str(n), notices) for n, f in enumerate(files)
                ]
                given = read_labels(
                    files, paths, root=job.folder, encoding=encoding, contents=contents
                )
            table.write(edits.imported(table.now, given, contents()))
            for notice in (*notices, *given.notices):
                say(notice)
        desk = Desk(job, table, Catalogue.of(found, len(paths)), settings.seed)
        desk.say = say
        process = ModelProcess(job, paths, known, desk.hear)
        desk.connect(process.tell)
        try:
            yield desk
        finally:
            process.stop()


def serve(desk: Desk, port: int | None, announce: Callable[[str], None]) -> None:
    """Until it is interrupted. The address is last time's, so that an open tab finds it again."""
    memo, last = cache_folder() / "pages" / f"{digest(str(desk.job.out.resolve()), 20)}.json", {}
    with suppress(OSError, DamagedFileError):
        last = read_json(memo)
    token = last.get("token") or secrets.token_hex(16)
    with _listen(port, last.get("port", 0)) as listener:
        port = listener.getsockname()[1]
        with suppress(OSError), atomic_path(memo, private=True) as scratch:
            scratch.write_bytes(json_bytes({"token": token, "port": port}))
        config = uvicorn.Config(
            make_app(desk, token),
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        announce(f"http://127.0.0.1:{port}/{token}/")
        uvicorn.Server(config).run([listener])


@contextmanager
def redirect_to(url: str, out: Path) -> Iterator[Path]:
    """A private file that leads a browser to `url`, which on a command line anyone could read.

    It lies beside the labels, since a snap or flatpak browser cannot read a hidden folder.
    """
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">Go</a>'
    file = out / _REDIRECT
    try:
        if not _keeps_secrets(file):
            file.unlink(missing_ok=True)
            file = cache_folder() / "pages" / f"{digest(str(out.resolve()), 20)}.html"
        with atomic_path(file, durable=False, private=True) as scratch:
            scratch.write_text(page)
        yield file
    finally:
        with suppress(OSError):
            file.unlink()


def _keeps_secrets(file: Path) -> bool:
    """A memory stick or a Windows share may have no modes."""
    try:
        with atomic_path(file, durable=False, private=True) as scratch:
            scratch.touch()
    except OSError:
        return False
    return not file.stat().st_mode & 0o077


def _listen(port: int | None, last: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", last if port is None else port))
    except OSError as error:
        if port is None and last:
            return _listen(None, 0)
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms
    return listener
