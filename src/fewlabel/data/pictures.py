"""One image, in whatever form it comes, to upright 8-bit grey or RGB pixels."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image, ImageOps, UnidentifiedImageError

from fewlabel.data import limits
from fewlabel.files import replacing

Raw = bytes | np.ndarray | Image.Image
"""The bytes of an image file, uint8 pixels ``[height, width]`` or ``[height, width, 3]``, or an open image."""

SMALL_SIDE = 256
"""A JPEG is never decoded to less than this, so what we learn of an image does not depend on the side asked for."""

NO_FACE, NO_MAIN_FACE = "no face found", "several faces and no clear main one"

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")  # not EPS, for which Pillow runs a program
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")


class Unreadable(Exception):
    """This one image cannot be used. The message says why."""


def starts_like_image(head: bytes) -> bool:
    """Whether a file's first 12 bytes are those of a format that we read."""
    bitmap = head.startswith(b"BM") and head[6:10] == bytes(4)
    return bitmap or head.startswith(_SIGNATURES) or head[8:12] in (b"WEBP", b"avif", *_HEIF_BRANDS)


def to_pixels(raw: Raw, least_side: int) -> np.ndarray:
    """Decode ``raw``. A large JPEG comes out at 1/2, 1/4 or 1/8 size, if both its sides keep ``least_side``."""
    if isinstance(raw, np.ndarray):
        return raw
    if isinstance(raw, bytes) and (pixels := _plain_small_jpeg(raw)) is not None:
        return pixels
    try:
        image = _open(raw)
        if isinstance(raw, bytes):  # a caller's own image is not ours to change
            image.draft(None, (least_side, least_side))
        return _eight_bit(ImageOps.exif_transpose(image))
    except Unreadable:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types on damaged files
        raise Unreadable(f"damaged image ({error})") from error


def save_picture(path: Path, pixels: np.ndarray) -> None:
    with replacing(path) as temporary:
        Image.fromarray(pixels).save(temporary)


def size_of(raw: Raw) -> tuple[int, int]:
    """The two sides of an image, from its header alone."""
    return (raw.shape[1], raw.shape[0]) if isinstance(raw, np.ndarray) else _open(raw).size


def _plain_small_jpeg(data: bytes) -> np.ndarray | None:
    """On a thumbnail, Pillow spends several times longer parsing the header than libjpeg spends decoding."""
    if not data.startswith(b"\xff\xd8") or len(data) > 100_000 or b"\xff\xe1" in data:  # the EXIF and XMP marker
        return None
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if max(height, width) >= 2 * SMALL_SIDE or colours not in ("Gray", "YCbCr"):
            return None
        return simplejpeg.decode_jpeg(data, "GRAY")[..., 0] if colours == "Gray" else simplejpeg.decode_jpeg(data)
    except (ValueError, KeyError):
        return None  # Pillow forgives more, and names the fault better


def _open(raw: bytes | Image.Image) -> Image.Image:
    too_large = f"more than the limit of {limits.PIXELS:,} pixels"
    try:
        if isinstance(raw, Image.Image):
            image = raw
        elif raw[8:12] in _HEIF_BRANDS:
            from pillow_heif.as_plugin import HeifImageFile

            image = HeifImageFile(io.BytesIO(raw))
        else:
            image = Image.open(io.BytesIO(raw), formats=_FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise Unreadable(too_large) from error
    except UnidentifiedImageError as error:
        raise Unreadable("not an image" if raw else "empty file") from error
    except Exception as error:
        raise Unreadable(f"damaged image ({error})") from error
    if image.width * image.height > limits.PIXELS:
        raise Unreadable(too_large)
    return image


def _eight_bit(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion would clip these at 255
        values = np.nan_to_num(np.asarray(image)).clip(0, 65535)
        return scaled_to_bytes(values, full_scale(values))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def full_scale(values: np.ndarray) -> int:
    """The value that stands for white: 1 for fractions, 65,535 for 16-bit values, otherwise 255."""
    if values.dtype == np.uint8:
        return 255
    if (values.dtype.kind, values.dtype.itemsize) == ("u", 2) or values.max() > 256:
        return 65535
    return 1 if values.dtype.kind in "fb" and values.max() <= 1.001 else 255


def scaled_to_bytes(values: np.ndarray, white: int) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    return np.rint(values.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)


def resized(stack: np.ndarray, side: int, method: Any = Image.Resampling.BICUBIC) -> np.ndarray:
    """Equal-sized pictures to ``[n, side, side]`` or ``[n, side, side, 3]``: first the width, then the height.

    Laid end to end, the whole stack takes one call for each.
    """
    count, height, width, *channels = stack.shape
    if width != side:
        tall = Image.fromarray(stack.reshape(count * height, width, *channels))
        stack = np.asarray(tall.resize((side, count * height), method)).reshape(count, height, side, *channels)
    if height != side:
        wide = Image.fromarray(stack.swapaxes(0, 1).reshape(height, count * side, *channels))
        stack = (
            np.asarray(wide.resize((count * side, side), method)).reshape(side, count, side, *channels).swapaxes(0, 1)
        )
    return stack
