"""Sources that are Python objects: arrays, lists of images, ``(images, labels)`` pairs and torch-style data sets."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from xxhash import xxh3_64

from fewlabel.data.catalogue import Catalogue, Pack, file_rows
from fewlabel.data.pixels.depth import is_signed, white_of_type
from fewlabel.data.pixels.pictures import Unreadable, to_pixels, to_values
from fewlabel.data.readers.published.hugging_face import is_data_set, read_data_set
from fewlabel.data.readers.tables import IN_MEMORY, as_text
from fewlabel.data.settings import DataSettings, PixelRange
from fewlabel.errors import FewlabelError

_CHANNELS = (1, 3, 4)


def read_memory(source: Any, settings: DataSettings) -> Catalogue:
    if is_data_set(source):
        return read_data_set(source, settings, lambda images: read_memory(images, settings))
    images, *given = source if _is_pair(source) else (source,)
    if is_data_set(images):
        raise FewlabelError(
            "A Hugging Face data set holds its own labels. Pass it alone, after add_column('label', ...)."
        )
    names = getattr(images, "classes", None)
    if not given and _is_image(images):
        images = [images]
    if isinstance(images, Mapping) or not (hasattr(images, "__len__") and hasattr(images, "__getitem__")):
        raise FewlabelError(f"Cannot read images from a {type(images).__name__}. Give a path, an array or a list.")
    if not len(images):
        raise FewlabelError("There are no images in the array or list that was given.")
    columns = {}
    for name, values in zip(("label", "subject"), given, strict=False):
        if len(values) != len(images):
            raise FewlabelError(f"There are {len(images):,} images but {len(values):,} {name}s.")
        columns[name] = [_label(value, names if name == "label" else None) for value in values]
    if isinstance(images, list | tuple) and all(isinstance(item, str | os.PathLike) for item in images):
        paths = [os.path.abspath(item) for item in images]  # noqa: PTH100 - a linked file keeps its own name
        return Catalogue(
            "a list of files", file_rows(paths, name=[path.replace(os.sep, "/") for path in paths], **columns)
        )

    by_type: PixelRange = (
        "type"  # these pixels name the images in a table of answers, whatever range they are read with
    )
    if hasattr(images, "shape"):
        images = _as_array(images)
        by_type = (0, white_of_type(images)) if images.dtype.kind in "fiu" else by_type

    digest, exact, labels, lowest, brightest = xxh3_64(), xxh3_64(), [], 0.0, -1
    for index in range(len(images)):
        image, label = _parts(images[index])
        labels.append(_label(label, names))
        with suppress(Unreadable):
            values = _values(image, settings.pixel_range)
            pixels = to_pixels(values, 0, by_type)
            digest.update(repr((index, pixels.shape)).encode() + pixels.tobytes())
            if values.dtype != np.uint8:
                exact.update(values.tobytes())
                lowest, brightest = min(lowest, float(values.min())), max(brightest, int(pixels.max()))
    # Where the scale of their type leaves little of the pictures, those pixels could not tell two arrays apart.
    if lowest < -0.01 or 0 <= brightest < 2:
        digest.update(exact.digest())
    name = f"{IN_MEMORY}{digest.hexdigest()}"

    def fetch(index: int) -> np.ndarray:
        values = _values(_parts(images[index])[0], settings.pixel_range)
        return to_pixels(values, 0, by_type) if settings.pixel_range == "type" else values

    pack = Pack(name, 0, len(images), fetch)
    return Catalogue(
        "an array" if hasattr(images, "shape") else f"a {type(images).__name__}",
        pack.rows(**{"label": labels, **columns}),
        {name: pack},
    )


def _is_pair(source: Any) -> bool:
    """``(images, labels)`` or ``(images, labels, subjects)``, as against a tuple of two or three images."""
    if not (isinstance(source, tuple) and len(source) in (2, 3) and hasattr(source[1], "__len__")):
        return False
    return not isinstance(source[1], str) and not (_is_image(source[0]) and _is_image(source[1]))


def _is_image(item: Any) -> bool:
    shape = tuple(getattr(item, "shape", ()))
    return (
        isinstance(item, Image.Image)
        or (len(shape) == 2 and shape[1] > 1)
        or (len(shape) == 3 and shape[2] in _CHANNELS)
    )


def _parts(item: Any) -> tuple[Any, Any]:
    """The image and the label of a data set's item."""
    if isinstance(item, Mapping):
        return item.get("image", item.get("img")), item.get("label")
    if isinstance(item, tuple | list) and item and (isinstance(item[0], Image.Image) or hasattr(item[0], "shape")):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _label(value: Any, names: Sequence[str] | None) -> str | None:
    """None, NaN, an empty string and -1 (as in scikit-learn) all mean unlabelled."""
    if hasattr(value, "shape") and np.prod(value.shape) != 1:
        raise FewlabelError("Each label must be one name or number, not an array.")
    value = value.item() if hasattr(value, "item") else value
    if value == -1:
        return None
    if names is not None and isinstance(value, int) and 0 <= value < len(names):
        value = names[value]
    return as_text(value).strip() or None


def _as_array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _values(image: Any, pixel_range: PixelRange) -> np.ndarray:
    if isinstance(image, Image.Image):
        return to_values(image, 0)
    values = _as_array(image)
    if values.ndim == 3 and values.shape[2] not in _CHANNELS:
        values = values.transpose(1, 2, 0)  # channels first, as torch has them
    shaped = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in _CHANNELS)
    if not (shaped and values.size and values.dtype.kind in "fiub"):
        raise FewlabelError(
            f"Cannot read {values.dtype} values of shape {values.shape} as an image. An image is a PIL image, or "
            "numbers of shape (height, width), (height, width, channels) or (channels, height, width)."
        )
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise Unreadable("pixel values that are not numbers")
        unexpected = pixel_range in ("type", (0, 1), (0, 255)) or (pixel_range == "auto" and values.ndim == 3)
        if unexpected and is_signed(values.min(), max(values.max(), 1)):  # as a rule by channel, which cannot be undone
            raise FewlabelError(
                "These pixel values are negative, as after a normalisation. Leave that out, or give the values of "
                "black and white, as in pixel_range=(-1, 1)."
            )
    return values * np.uint8(255) if values.dtype == bool else values
