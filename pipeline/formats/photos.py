"""Photos → the bytes that an input takes, resized and cropped as torchvision does it."""

import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from pipeline.description.model import Image as ImageEntry
from pipeline.description.model import Input
from pipeline.errors import InputError
from pipeline.layers.kind import Array

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")  # not EPS, for which Pillow runs a program
# HEIC cannot be read, but is listed so that it is reported and not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".ppm", ".pgm"),
    *(".webp", ".tif", ".tiff", ".avif", ".heic"),
)
FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Photo = str | os.PathLike | bytes | Image.Image


def walk(folder: str) -> Iterator[str]:
    """Every file under a folder, sorted by name, a folder's own before those of its subfolders."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename}: {error.strerror}")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            yield from (os.path.join(parent, name) for name in sorted(files))
        seen.add(real)


def looks_like_photo(path: str) -> bool:
    return path.lower().endswith(SUFFIXES) and not os.path.basename(path).startswith(".")


def require_image_entry(port: Input, name: str) -> ImageEntry:
    if port.image is None:
        raise InputError(f"{name}: the input `{port.name}` takes arrays; give it an `image` entry to read photos")
    return port.image


def read_photo(photo: Photo, port: Input) -> Array:
    """uint8 [H, W, C], with the channels in the input's order. Scaling and normalising are left to the device."""
    name = "the image" if isinstance(photo, Image.Image | bytes) else os.fspath(photo)
    entry = require_image_entry(port, name)
    height, width = port.shape[1:3] if port.layout == "nhwc" else port.shape[2:]
    try:
        with _open(photo) as picture:
            crop = _fit(_as_shown(_upright(picture)), entry.resize, width, height, FILTERS[entry.filter])
    except UnidentifiedImageError:
        raise InputError(f"{name}: not a photo in a known format ({', '.join(FORMATS)})") from None
    except Exception as error:  # each decoder fails in its own way
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or f'cannot be decoded: {error}'}") from None
    mode = "L" if entry.order == "gray" else "RGB"
    pixels = np.asarray(crop if crop.mode == mode else crop.convert(mode)).reshape(height, width, -1)
    return pixels[..., ::-1] if entry.order == "bgr" else pixels


def _open(photo: Photo) -> Image.Image:
    if isinstance(photo, Image.Image):
        return photo.copy()
    return Image.open(io.BytesIO(photo) if isinstance(photo, bytes) else photo, formats=FORMATS)


def _upright(picture: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the tags back, which fails on the odd ones that some cameras save."""
    picture.decodermaxblock = 1 << 20  # type: ignore[attr-defined]  # each block takes a turn at the interpreter
    picture.load()  # a TIFF turns itself as it loads, and drops the tag
    turn = TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return picture if turn is None else picture.transpose(turn)


def _fit(picture: Image.Image, resize: Any, width: int, height: int, filter: Image.Resampling) -> Image.Image:
    w, h = picture.size
    if isinstance(resize, tuple | list):
        size = resize[1], resize[0]
    else:
        least_w, least_h = (resize, resize) if resize else (width, height)
        size = (least_w, least_w * h // w) if least_w * h >= least_h * w else (least_h * w // h, least_h)
    left, top = (round(spare / 2) if spare > 0 else -(-spare // 2) for spare in (size[0] - width, size[1] - height))
    if size[0] * size[1] > 1 << 25 and min(left, top) >= 0:  # a sliver would grow to gigabytes before it is cropped
        x, y = w / size[0], h / size[1]
        return picture.resize((width, height), filter, (left * x, top * y, (left + width) * x, (top + height) * y))
    return picture.resize(size, filter).crop((left, top, left + width, top + height))


def _as_shown(picture: Image.Image) -> Image.Image:
    """8-bit RGB or grey. Pillow's own conversion clips 16-bit values and uncovers what is transparent."""
    if picture.mode.startswith(("I", "F")):
        values, white = np.asarray(picture), 1 if picture.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values run from {values.min()} to {values.max()}, outside 0 to {white}")
        return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode in ("RGB", "L") else picture.convert("RGB")
