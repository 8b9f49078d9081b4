"""Pictures of more than 8 bits."""

import json
import struct
import zlib

import numpy as np
import pytest
from data.making import listing, load, picture, save

import fewlabel
from fewlabel.data.inputs import load_labelled, open_images
from fewlabel.data.pixels.pictures import is_deep, to_values
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.model.card import read_card

GREY = np.array([picture(number)[..., 0] // (1 + 3 * (number % 2)) for number in range(12)])  # every other is dark
GREY[0, :2, :2], GREY[0, -2:, -2:] = 0, 255
LABELS = ["bright", "dark"] * 6
FORMS = {
    "8 bits in 16": lambda grey: grey.astype(np.uint16),
    "10 bits": lambda grey: np.rint(grey / 255 * 1023).astype(np.uint16),
    "12 bits": lambda grey: np.rint(grey / 255 * 4095).astype(np.uint16),
    "14 bits": lambda grey: np.rint(grey / 255 * 16383).astype(np.int32),
    "16 bits": lambda grey: grey.astype(np.uint16) * 257,
    "fractions": lambda grey: np.float32(grey / 255),
    "signed": lambda grey: np.float32(grey / 127.5 - 1),
    "tiny": lambda grey: np.float32(grey * 1e-9),
    "scanner": lambda grey: grey.astype(np.int32) * 8 - 1000,
    "thermal": lambda grey: grey.astype(np.uint16) * 4 + 29000,
}


def folder(root, values):
    for number, one in enumerate(values):
        save(root / LABELS[number] / f"{number:02}.tif", one)
    return root


def grey_of(images):
    """In the order of ``GREY``."""
    numbers = [int(key[-6:-4]) if key.endswith(".tif") else int(key.rpartition("#")[2]) for key in images.keys]
    return images.pixels()[np.argsort(numbers), ..., 0]


def predicted(source, **settings):
    return grey_of(next(open_images(source, DataSettings(**settings), 16).chunks(99)).images)


@pytest.mark.parametrize("form", FORMS)
def test_every_depth_gives_the_pixels_of_its_eight_bit_form(tmp_path, form):
    values = FORMS[form](GREY)
    for source in folder(tmp_path, values), (values, LABELS), (list(values), LABELS):
        np.testing.assert_array_equal(grey_of(load(source).labelled), GREY)


def test_overshoot_and_hot_pixels_do_not_darken_the_rest(tmp_path):
    fractions = FORMS["fractions"](GREY)
    fractions[0, -1, -1], fractions[0, 0, 0] = 1.02, -0.02
    np.testing.assert_array_equal(grey_of(load(folder(tmp_path, fractions)).labelled), GREY)
    large = FORMS["12 bits"](GREY).repeat(4, 1).repeat(4, 2)
    large[:, 9, 9] = 65535
    assert listing((large, LABELS)).settings.pixel_range == (0, 4095)


def test_all_roles_share_the_range_and_test_images_do_not_choose_it(tmp_path):
    values, plain = FORMS["12 bits"](GREY), {"near_copies": False, "drop_copies": False, "drop_leaks": False}
    dark, whole = folder(tmp_path / "dark", values // 8), folder(tmp_path / "whole", values)
    assert listing(dark, test=whole).settings.pixel_range == (0, 1023)
    for data, role in (load(dark, unlabelled=[whole], **plain), "labelled"), (load(whole, test=dark, **plain), "test"):
        assert np.abs(grey_of(getattr(data, role)) - GREY / 8).max() < 1


def test_the_store_keeps_each_range_apart(tmp_path):
    source = folder(tmp_path, FORMS["10 bits"](GREY))
    for setting, brightest in ("type", 4), ("auto", 255), (4095, 64), ("type", 4), ("auto", 255):
        assert load(source, pixel_range=setting, drop_blank=False).labelled.pixels().max() == brightest
        assert load_labelled(source, LABELS[:2], DataSettings(pixel_range=setting), 16).pixels().max() == brightest


@pytest.mark.parametrize(("trained", "form"), [(4095, "fractions"), (1, "12 bits"), (65535, "fractions")])
def test_a_source_in_other_units_gets_its_own_range(tmp_path, trained, form):
    np.testing.assert_array_equal(predicted(folder(tmp_path, FORMS[form](GREY)), pixel_range=trained), GREY)


def test_dark_fractions_stay_dark_beside_eight_bit_pictures():
    np.testing.assert_array_equal(predicted(GREY // 16 / 255), GREY // 16)
    assert listing((GREY, LABELS), unlabelled=[GREY // 16 / 255]).settings.pixel_range == (0, 1)


def test_two_arrays_of_tiny_values_are_told_apart():
    values = FORMS["tiny"](GREY)
    data = load((values[:6], LABELS[:6]), unlabelled=[values[6:]])
    np.testing.assert_array_equal(grey_of(data.pool), GREY[6:])


def test_deep_and_ordinary_files_in_one_folder(tmp_path):
    mixed = [FORMS["12 bits"](grey) if number < 2 else grey for number, grey in enumerate(GREY)]
    np.testing.assert_array_equal(grey_of(load(folder(tmp_path, mixed)).labelled), GREY)


def png(values):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")


def tiff(values, order, deflate):
    body = values.astype(f"{order}u2").tobytes()
    body = zlib.compress(body) if deflate else body
    height, width, _ = values.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3, 278: height}
    entries = b"".join(
        struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in (tags | {279: len(body)}).items()
    )
    return (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}IH", 8, 9) + entries + bytes(4) + body


WRITERS = {
    "png": png,
    "ppm": lambda values: b"P6 16 16 65535\n" + values.astype(">u2").tobytes(),
    "tiff": lambda values: tiff(values, "<", False),
    "big-endian tiff": lambda values: tiff(values, ">", False),
    "compressed tiff": lambda values: tiff(values, "<", True),
    "compressed big-endian tiff": lambda values: tiff(values, ">", True),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_colour_files_keep_all_their_bits(tmp_path, kind):
    colour = np.array([picture(number) for number in range(4)])
    for number, values in enumerate(FORMS["12 bits"](colour)):
        (tmp_path / f"{number}.png").write_bytes(data := WRITERS[kind](values))
        assert is_deep(data)
        np.testing.assert_array_equal(to_values(data, 0), values)
    np.testing.assert_array_equal(next(open_images(tmp_path, DataSettings(), 16).chunks(9)).images.pixels(), colour)


@pytest.mark.parametrize("channels", [[0, 0, 0, 1], [0, 1, 2, 3]])
def test_deep_pngs_with_opacity(channels):
    values = np.random.default_rng(0).integers(0, 65536, (5, 7, channels[-1] + 1), np.uint16)
    np.testing.assert_array_equal(to_values(png(values), 0), values[..., channels])


@pytest.mark.parametrize("bad", ["5,1", "0", "wide", "0,1,2", "0,inf", [1, None]])
def test_a_bad_range_is_refused(bad):
    with pytest.raises(FewlabelError, match="as in 0,4095"):
        fewlabel.check((GREY, LABELS), pixel_range=bad)


def chances(model, source, **settings):
    return [row["p_dark"] for row in fewlabel.predict(model, source, **settings)]


def trained(tmp_path, values):
    fewlabel.train((values, LABELS), backbone="tiny", steps=5, held_folds=0, out=tmp_path / "run")
    return tmp_path / "run"


def test_a_model_keeps_its_range_and_one_without_any_goes_by_type(tmp_path, capsys):
    values = FORMS["12 bits"](GREY)
    run, dark = trained(tmp_path, values), values[1::2]
    fewlabel.export(run, out=tmp_path / "model.onnx")
    assert chances(tmp_path / "model.onnx", dark) == chances(tmp_path / "model.onnx", GREY[1::2])
    assert chances(run, dark) == chances(run, GREY[1::2]) != chances(run, dark, pixel_range="auto")
    card = read_card(run / "model").model_dump(mode="json") | {"reading": {}}
    (run / "model/model.json").write_text(json.dumps(card))
    expected = chances(run, np.rint(values / 257).astype(np.uint8))
    assert chances(run, values) == expected
    assert sorted(chances(run, folder(tmp_path / "files", values))) == sorted(expected)
    assert "nearly black" in capsys.readouterr().err


def test_a_plan_finds_the_deep_pictures_that_are_already_decoded(tmp_path):
    found = listing(folder(tmp_path, FORMS["10 bits"](GREY)))
    assert not found.stored_hashes(16)[0].any()
    decoded = found.load(16, None).labelled.hashes
    assert sorted(found.stored_hashes(16)[0]) == sorted(decoded)
