import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from data.making import picture
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fewlabel.data.pixels.pictures import Unreadable, resized, to_pixels

UPRIGHT = picture("upright", side=64)[:48]


def encoded(image, kind, **options):
    file = io.BytesIO()
    (pillow_heif.from_pillow(image) if kind == "HEIF" else image).save(file, format=kind, **options)
    return file.getvalue()


def error(data, expected):
    return np.abs(to_pixels(data, 256).astype(int) - expected).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "HEIF"])
def test_every_format(kind):
    assert error(encoded(Image.fromarray(UPRIGHT), kind), UPRIGHT) < 12


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert error(encoded(Image.fromarray(np.rot90(UPRIGHT)), kind, exif=exif.tobytes()), UPRIGHT) < 12


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("RGBA", "PNG")])
def test_colour_modes(mode, kind):
    image = Image.fromarray(UPRIGHT)
    assert error(encoded(image.quantize() if mode == "P" else image.convert(mode), kind), UPRIGHT) < 12


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    grey = UPRIGHT[..., 0]
    assert error(encoded(Image.fromarray(grey.astype(np.uint16) * 257), kind), grey) == 0


def test_what_is_transparent_is_white():
    assert error(encoded(Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "PNG"), 255) == 0


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_the_fast_jpeg_path_gives_pillows_pixels(mode, subsampling):
    data = encoded(Image.fromarray(UPRIGHT[:45, :51]).convert(mode), "JPEG", subsampling=subsampling)
    assert error(data, np.asarray(Image.open(io.BytesIO(data)))) == 0


def test_a_large_jpeg_is_decoded_small():
    assert to_pixels(encoded(Image.new("RGB", (2400, 1200)), "JPEG"), 256).shape == (300, 600, 3)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,)]))
def test_a_stack_is_resized_as_pillow_resizes_each(height, width, side, channels):
    stack = np.random.default_rng(0).integers(0, 256, (3, height, width, *channels), np.uint8)
    each = [Image.fromarray(one).resize((side, height)).resize((side, side)) for one in stack]
    np.testing.assert_array_equal(resized(stack, side), each)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "HEIF"])
def test_a_file_cut_short_is_unreadable(kind):
    data = encoded(Image.fromarray(UPRIGHT), kind)
    with pytest.raises(Unreadable):
        to_pixels(data[: len(data) * 3 // 4], 256)


@pytest.mark.parametrize("data", [b"", b"hello", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n"])
def test_other_files_are_unreadable(data):
    with pytest.raises(Unreadable, match=r"empty file|not an image"):
        to_pixels(data, 256)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(Unreadable, match="limit"):
        to_pixels(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], 256)


def exif_block(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    body = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + body + bytes(4)


@pytest.mark.parametrize("odd", [(282, 2, 3, b"72"), (296, 2, 2, b"2"), (271, 3, 1, b"\7"), (34853, 2, 2, b"x")])
def test_an_oddly_typed_exif_tag_spoils_nothing(odd):
    data = encoded(Image.fromarray(np.rot90(UPRIGHT)), "JPEG", exif=exif_block((274, 3, 1, b"\6"), odd))
    assert error(data, UPRIGHT) < 12


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "JPEG"])
def test_an_exif_block_of_nonsense_spoils_nothing(kind):
    assert error(encoded(Image.fromarray(UPRIGHT), kind, exif=b"Exif\0\0nonsense"), UPRIGHT) < 12


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_every_orientation(kind, orientation):
    data = encoded(Image.fromarray(UPRIGHT), kind, exif=exif_block((274, 3, 1, bytes([orientation]))))
    assert error(data, np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))) == 0


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(mode, progressive):
    data = encoded(Image.fromarray(picture("large", side=600)).convert(mode), "JPEG", progressive=progressive)
    for missing in 1, 2:
        assert error(data[:-missing], to_pixels(data, 256)) == 0
    with pytest.raises(Unreadable, match="damaged"):
        to_pixels(data[:-100], 256)


def test_an_avif_under_heifs_general_brand():
    data = encoded(Image.fromarray(UPRIGHT), "AVIF")
    assert error(data[:8] + b"mif1" + data[12:], UPRIGHT) < 12


def test_heic_needs_only_the_decoder(monkeypatch):
    pytest.importorskip("pi_heif")
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(Image.fromarray(np.rot90(UPRIGHT)), "HEIF", exif=exif.tobytes())
    for name in "pillow_heif", "pillow_heif.as_plugin":
        monkeypatch.setitem(sys.modules, name, None)
    assert error(data, UPRIGHT) < 12
    assert error(data[:8] + b"mif1" + data[12:], UPRIGHT) < 12


SHORT_OF_MEMORY = """
import resource, sys, psutil, PIL.Image
from fewlabel.data.pixels.pictures import to_pixels
PIL.Image.init()
data, used = sys.stdin.buffer.read(), psutil.Process().memory_info().vms
for megabytes in range(2, 40, 2):
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 10**6, resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        to_pixels(data, 2000)
    except MemoryError:
        print("no memory")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_a_lack_of_memory_is_no_damage(kind):
    data = encoded(Image.new("RGB", (1500, 1500)), kind, progressive=True)
    done = subprocess.run([sys.executable, "-c", SHORT_OF_MEMORY], input=data, capture_output=True)
    assert (done.returncode, done.stdout[:9]) == (0, b"no memory"), done.stderr
