"""Reading an image file's bytes and opening them, within limits, or saying why that fails."""

import hashlib
import io
import logging
import os
import stat
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, PngImagePlugin, UnidentifiedImageError

from balearn.base.errors import InputError

MAX_PIXELS = 300_000_000
MAX_FILE_BYTES = 2**30
_MAX_PROFILE_BYTES = 2**26

# Whatever the extension says, only these readers see a file. Others start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_SETTINGS = threading.RLock()


class UnreadableImageError(InputError):
    """One image cannot be used. Callers list it and go on."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class UnreachableImageError(UnreadableImageError):
    """The fault is not in the file's bytes, so it may pass."""

    @classmethod
    def of(cls, path: Path, error: OSError) -> "UnreachableImageError":
        if isinstance(error, FileNotFoundError):
            return cls(path, "a broken link" if os.path.lexists(path) else "no such file")
        return cls(path, error.strerror or str(error))


def read_file(path: Path) -> tuple[bytes, os.stat_result]:
    """The bytes, and the status of the very file that gave them, whatever is renamed meanwhile."""
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise UnreadableImageError(path, "not a file")
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadableImageError(path, f"above the limit of {MAX_FILE_BYTES:,} bytes")
        with path.open("rb", buffering=0) as file:
            status, data = os.fstat(file.fileno()), file.read()
    except OSError as error:
        raise UnreachableImageError.of(path, error) from error
    if not data:
        raise UnreadableImageError(path, "the file is empty")
    return data, status


def hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def check_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise Image.DecompressionBombError


def open_image(data: bytes) -> Image.Image:
    """Call it within `reading`."""
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[:40]:
        from pi_heif import HeifImageFile  # not registered, which would change the host's Pillow

        image: Image.Image = HeifImageFile(io.BytesIO(data))
    else:
        Image.init()
        image = Image.open(io.BytesIO(data), formats=[f for f in _FORMATS if f in Image.OPEN])
    check_pixels(image.width * image.height)
    return image


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever a reader raises in this block becomes the reason why `path` cannot be used."""
    try:
        with _our_settings():
            yield
    except (UnreadableImageError, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(path, f"above the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(path, "not in a supported image format") from error
    except Exception as error:  # readers raise many types on damaged files
        raise UnreadableImageError(path, f"damaged: {error}".strip()) from error


@contextmanager
def _our_settings() -> Iterator[None]:
    """Pillow's limits are global, and below a phone's pictures and a slide scanner's profiles."""
    log = logging.getLogger("tifffile")
    with _SETTINGS, warnings.catch_warnings(action="ignore"):  # about metadata that is not used
        before = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, log.disabled
        Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = MAX_PIXELS, _MAX_PROFILE_BYTES
        log.disabled = True
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, log.disabled = before
