"""One image, in whatever form it comes, to upright 8-bit grey or RGB pixels."""

import io
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from fewlabel.data import limits
from fewlabel.data.pixels.depth import to_bytes
from fewlabel.data.settings import PixelRange
from fewlabel.runtime.files import replacing

Raw = bytes | np.ndarray | Image.Image
"""The bytes of an image file, values ``[height, width]`` or ``[height, width, 3 or 4]``, or an open image."""

SMALL_SIDE = 256
"""A JPEG is never decoded to less than this, so what we learn of an image does not depend on the side asked for."""

NO_FACE, NO_MAIN_FACE = "no face found", "several faces and no clear main one"

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")  # not EPS, for which Pillow runs a program
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", *_TIFF)
_SPARE_BYTES = 256_000_000
_END_OF_JPEG = b"\xff\xd9"
_UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unreadable(Exception):
    """This one image cannot be used. The message says why."""


def starts_like_image(head: bytes) -> bool:
    """Whether a file's first 12 bytes are those of a format that we read."""
    bitmap = head.startswith(b"BM") and head[6:10] == bytes(4)
    return bitmap or head.startswith(_SIGNATURES) or head[8:12] in (b"WEBP", b"avif", *_HEIF_BRANDS)


def to_pixels(raw: Raw, least_side: int, pixel_range: PixelRange = "auto") -> np.ndarray:
    """Decode ``raw``. A large JPEG comes out at 1/2, 1/4 or 1/8 size, if both its sides keep ``least_side``."""
    if isinstance(raw, bytes) and (pixels := _plain_small_jpeg(raw)) is not None:
        return pixels
    pixels = to_bytes(to_values(raw, least_side, deep_colour=pixel_range != "type"), pixel_range)
    if pixels.shape[2:] != (4,):
        return pixels
    image = Image.fromarray(pixels)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def to_values(raw: Raw, least_side: int, deep_colour: bool = True) -> np.ndarray:
    """Upright grey, RGB or RGBA values, at the picture's own depth."""
    if isinstance(raw, np.ndarray):
        return raw
    image = _open(raw)
    with _reading(image.width * image.height):
        if isinstance(raw, Image.Image):  # a caller's own image is not ours to change
            return _values(image)
        if deep_colour and _is_deep_colour(image):
            return _deep_colour(raw, image)
        image.draft(None, (least_side, least_side))
        try:
            return _values(image)
        except OSError:
            if image.format not in ("JPEG", "MPO") or raw.endswith(_END_OF_JPEG):
                raise
            _refuse_if_cut_short(raw + _END_OF_JPEG)
            return to_values(raw + _END_OF_JPEG, least_side)


def is_deep(raw: Raw | str) -> bool:
    """Whether a picture, or the file at a path, has more than 8 bits. It is not decoded."""
    if isinstance(raw, np.ndarray):
        return raw.dtype != np.uint8
    if isinstance(raw, Image.Image):
        return raw.mode[0] in "IF"
    if isinstance(raw, str) and not Path(raw).is_file():
        return False
    with _reading(), io.BytesIO(raw) if isinstance(raw, bytes) else Path(raw).open("rb") as file:
        if (head := file.read(25)).startswith(b"\x89PNG"):
            return head[24] == 16
        if not head.startswith((*_TIFF, b"P")):
            return False
        image = Image.open(file, formats=("TIFF", "PPM"))
        return is_deep(image) or _is_deep_colour(image)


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


@contextmanager
def _reading(pixels: int = 0) -> Iterator[None]:
    """Pillow's decoders raise errors of many types on damaged files. A lack of memory is no fault of the file."""
    try:
        yield
    except (Unreadable, MemoryError, ImportError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large() from error
    except Exception as error:
        demand_room(pixels)
        raise Unreadable(f"damaged image ({error})") from error


def demand_room(pixels: int = 0) -> None:
    """Decoders take a lack of memory for damage, and the reverse. This raises ``MemoryError`` if it was the former."""
    np.empty(max(_SPARE_BYTES, 16 * pixels), np.uint8)


def _too_large() -> Unreadable:
    return Unreadable(f"more than the limit of {limits.PIXELS:,} pixels")


def _open(raw: bytes | Image.Image) -> Image.Image:
    with _reading():
        try:
            if isinstance(raw, Image.Image):
                image = raw
            elif _is_heif(raw):  # pi-heif has no GPL encoder; pillow-heif, where a user has it, has the newer decoder
                plugin = import_module(f"{'pillow_heif' if find_spec('pillow_heif') else 'pi_heif'}.as_plugin")
                image = plugin.HeifImageFile(io.BytesIO(raw))
            else:
                image = Image.open(io.BytesIO(raw), formats=_FORMATS)
        except UnidentifiedImageError as error:
            if isinstance(raw, bytes) and raw.startswith(_TIFF):
                raise Unreadable("a damaged TIFF, or one of 64-bit floats, colour floats or many bands") from error
            raise Unreadable("not an image" if raw else "empty file") from error
    if image.width * image.height > limits.PIXELS:
        raise _too_large()
    return image


def _is_heif(data: bytes) -> bool:
    """AVIF shares HEIF's general brands, and names itself among the compatible ones in the same box."""
    return data[8:12] in _HEIF_BRANDS and b"avi" not in data[16 : int.from_bytes(data[:4])]


def _refuse_if_cut_short(jpeg: bytes) -> None:
    """Given an end marker, Pillow would fill whatever is missing with grey. This decoder complains."""
    colours = "CMYK" if simplejpeg.decode_jpeg_header(jpeg)[2] in ("CMYK", "YCCK") else "GRAY"
    simplejpeg.decode_jpeg(jpeg, colours, strict=True)


def _values(image: Image.Image) -> np.ndarray:
    image.load()  # which already turns a TIFF upright
    turn = None
    with suppress(SyntaxError, ValueError, TypeError, OSError, struct.error):  # a faulty EXIF block spoils no pixel
        turn = _UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if not is_deep(image):  # Pillow's own conversion would clip those at 255
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return np.asarray(image if turn is None else image.transpose(turn))


def _is_deep_colour(image: Any) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ()) and image.tag_v2.get(338) != (
            1,
        )  # premultiplied
    if image.format == "PPM":
        return image.tile[0].codec_name == "ppm" and image.tile[0].args[1] == 65535  # Pillow scales other depths well
    return image.format == "PNG" and ";16" in image.tile[0].args


def _deep_colour(data: bytes, image: Any) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one."""
    if image.format == "PPM":
        shape = image.height, image.width, 3
        return np.frombuffer(data, ">u2", np.prod(shape), image.tile[0].offset).reshape(shape)
    if image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2:
        if not image.use_load_libtiff:
            raise Unreadable("an uncompressed 16-bit TIFF in separate planes; save it with interleaved colours")
        return _values(image) * np.uint16(257)  # libtiff's planes are unpacked in one way only

    def swapped(args: Any) -> Any:
        if not isinstance(args, str):
            return (swapped(args[0]), *args[1:])
        is_big = args.endswith("B") or (args.endswith("N") and sys.byteorder == "big")
        return "RGBA" if grey else args[:-1] + ("L" if is_big else "B")

    grey = image.tile[0].args == "LA;16B"  # which has no opposite, but whose four bytes can be read as they lie
    again: Any = _open(data)
    again.tile = [tile._replace(args=swapped(tile.args)) for tile in again.tile]
    low = _values(again)[..., [1, 1, 1, 3]] if grey else _values(again)
    return _values(image).astype(np.uint16) << 8 | low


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
