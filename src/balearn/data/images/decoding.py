"""Decoding an image file, however it was saved, to 8-bit pixels of a given size."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from balearn.base.errors import InputError

MAX_PIXELS = 300_000_000
MAX_FILE_BYTES = 2**30

Shape = tuple[int, int, int]  # channels, height, width

# Pillow's own limit is below a 200-megapixel phone's, and it warns of metadata that we ignore.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Whatever the extension says, only these readers see a file. Others start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_CHEAP_PIXELS = 128 * 128
_LOSSY_TINT = 3


class UnreadableImageError(InputError):
    """One image cannot be used. Callers list it and go on."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def decode(path: Path, shape: Shape) -> np.ndarray:
    """The whole picture, upright and stretched to `shape`: uint8 [height, width, channels]."""
    with _open(path) as image:
        image.draft(None, (2 * max(shape[1:]),) * 2)  # JPEG then decodes at down to 1/8 scale
        return _fit(_upright(image), shape)


def resize(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """Bring uint8 [height, width, channels] to `shape`, as `decode` does for a file."""
    channels, height, width = shape
    if pixels.shape == (height, width, channels):
        return pixels
    return _fit(_opaque(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)), shape)


def measure(path: Path) -> tuple[int, int]:
    """Upright height and width. Pixels are decoded only if that is cheap or the file looks cut."""
    with _open(path) as image:
        width, height = image.size
        if width * height <= _CHEAP_PIXELS or not _ends_properly(path, image.format):
            image.draft(None, (1, 1))
            image.load()
            if image.format == "TIFF":  # Pillow turns these upright as it loads them
                return image.height, image.width
        elif image.format == "PNG" and "exif" not in image.info:
            return height, width  # looking further for EXIF would decode the file
        return (width, height) if _is_sideways(image) else (height, width)


def is_grey(path: Path) -> bool:
    """Whether the picture has no colour, even if it was saved in a colour format."""
    with _open(path) as image:
        if image.mode != "P" and Image.getmodebase(image.mode) == "L":
            return True
        image.draft(None, (128, 128))
        pixels = np.asarray(_opaque(image).convert("RGB"))
        if image.format in ("WEBP", "AVIF"):  # their lossy coding tints grey a little
            return bool(np.ptp(pixels, axis=-1).max() <= _LOSSY_TINT)
    return is_grey_array(pixels)


def is_grey_array(pixels: np.ndarray) -> bool:
    return pixels.shape[-1] < 3 or bool((pixels[..., 1:3] == pixels[..., :1]).all())


def check_file(path: Path) -> None:
    """Refuse what is not worth opening."""
    if not path.exists():
        raise UnreadableImageError(path, "a broken link" if path.is_symlink() else "no such file")
    if not path.is_file():
        raise UnreadableImageError(path, "not a file")
    size = path.stat().st_size
    if size == 0:
        raise UnreadableImageError(path, "the file is empty")
    if size > MAX_FILE_BYTES:
        raise UnreadableImageError(path, f"above the limit of {MAX_FILE_BYTES:,} bytes")


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    too_large = f"above the limit of {MAX_PIXELS:,} pixels"
    try:
        check_file(path)
        Image.init()
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImageError(path, too_large)
            yield image
    except (UnreadableImageError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(path, too_large) from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(path, "not in a supported image format") from error
    except Exception as error:  # Pillow's readers raise many types on damaged files
        reason = getattr(error, "strerror", None) or f"damaged: {error}"
        raise UnreadableImageError(path, reason) from error


def _ends_properly(path: Path, image_format: str | None) -> bool:
    if not (ending := _ENDINGS.get(image_format or "")):
        return False
    with path.open("rb") as file:
        file.seek(-len(ending), 2)
        return file.read() == ending


def _is_sideways(image: Image.Image) -> bool:
    with suppress(Exception):  # damaged metadata is no reason to lose the picture
        return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return False


def _upright(image: Image.Image) -> Image.Image:
    image.load()  # first, since damaged pixels must be reported and damaged metadata need not be
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return _opaque(image)


def _opaque(image: Image.Image) -> Image.Image:
    """As 8-bit grey or RGB, with transparent parts on white."""
    if image.mode.startswith(("I", "F")):
        sixteen_bit = image.format == "PPM" and image.mode == "I"  # which Pillow widens to 32
        return Image.fromarray(_eight_bit(np.asarray(image, np.uint16 if sixteen_bit else None)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _eight_bit(values: np.ndarray) -> np.ndarray:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    if values.dtype.kind == "u":
        return to_uint8(values, 0, 65535)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    return to_uint8(values, *value_range(low, high, whole=values.dtype.kind == "i"))


def value_range(low: float, high: float, *, whole: bool) -> tuple[float, float]:
    """Black and white for numbers whose type does not say: a usual range, or else their own."""
    # A range that would crush the values into a few levels is not the one that was meant.
    for least, white in ((0, 1), (0 if whole else 32, 255), (8192, 65535)):
        if low >= 0 and least <= high <= white:
            return 0, white
    return low, high if high > low else low + 1


def to_uint8(values: np.ndarray, black: float, white: float) -> np.ndarray:
    scaled = (values.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(scaled).clip(0, 255).astype(np.uint8)


def _fit(image: Image.Image, shape: Shape) -> np.ndarray:
    channels, height, width = shape
    image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.array(image.convert("L" if channels == 1 else "RGB")).reshape(height, width, channels)
