import io

import numpy as np
import pytest
from interface_kit import CAT
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import pipeline
from pipeline.description.model import Image as Entry
from pipeline.description.model import Input
from pipeline.formats.photos import looks_like_photo, read_photo, walk

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)


def read(photo, height=4, width=6, **entry):
    channels = 1 if entry.get("order") == "gray" else 3
    return read_photo(photo, Input("image", (1, channels, height, width), image=Entry(**entry)))


def encoded(picture, format="PNG", **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.PNG", "a.webp", "a.TIF", "a.tiff", "a.Bmp", "a.gif", "a.ppm", "猫 é.png"])
def test_every_ordinary_file_gives_its_pixels(tmp_path, name):
    PICTURE.save(tmp_path / name, lossless=True)
    assert looks_like_photo(str(tmp_path / name))
    assert_array_equal(read(tmp_path / name), PIXELS)


# How a camera stores the upright picture for each EXIF orientation.
STORED = {
    1: PIXELS,
    2: PIXELS[:, ::-1],
    3: PIXELS[::-1, ::-1],
    4: PIXELS[::-1],
    5: PIXELS.swapaxes(0, 1),
    6: np.rot90(PIXELS),
    7: PIXELS[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PIXELS, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "JPEG"])
def test_a_photo_is_turned_upright(format, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    options = {"quality": 100, "subsampling": 0} if format == "JPEG" else {"lossless": True}
    data = encoded(Image.fromarray(STORED[orientation]), format, exif=tags, **options)
    for photo in (data, Image.open(io.BytesIO(data))):
        assert_allclose(read(photo), PIXELS, atol=4 * (format == "JPEG"))


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (encoded(PICTURE.convert("RGBA")), PIXELS),
        (encoded(PICTURE.quantize(24)), PIXELS),
        (encoded(PICTURE.convert("CMYK"), "TIFF"), PIXELS),
        (encoded(Image.new("CMYK", (6, 4), (255, 0, 255, 0)), "JPEG", quality=100), [0, 255, 0]),
        (encoded(Image.fromarray(PIXELS[..., 0])), PIXELS[..., :1]),
        (encoded(Image.new("1", (6, 4), 1)), 255),
        (encoded(Image.new("RGBA", (6, 4), (9, 9, 9, 0))), 255),
        (encoded(Image.new("LA", (6, 4), (0, 51))), 204),
        (encoded(Image.new("P", (6, 4)), transparency=0), 255),
    ],
    ids=["RGBA", "palette", "CMYK", "CMYK JPEG", "grey", "one bit", "clear", "half clear", "clear palette"],
)
def test_every_mode_gives_what_a_viewer_shows(data, shown):
    assert_array_equal(read(data), np.broadcast_to(shown, PIXELS.shape))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_not_clipped(format):
    data = encoded(Image.fromarray(np.uint16([[0, 32896, 65535]])), format)
    assert_allclose(read(data, 1, 3, order="gray").ravel() / 255, [0, 0.502, 1], atol=1e-3)


def test_the_shorter_side_is_resized_and_the_centre_kept():
    cat = Image.open(CAT)
    assert cat.size == (451, 300)
    assert_array_equal(
        read(CAT, 224, 224, resize=235, filter="bicubic"),
        np.asarray(cat.resize((353, 235), Image.BICUBIC))[6:230, 64:288],
    )
    assert_array_equal(
        read(CAT, 20, 30, resize=(20, 30), order="bgr"), np.asarray(cat.resize((30, 20), Image.BILINEAR))[..., ::-1]
    )


@pytest.mark.parametrize("resize", [17, 24, 31, (40, 29)])
@pytest.mark.parametrize("size", [(64, 33), (35, 90), (24, 24)])
def test_it_matches_torchvision(size, resize):
    transforms = pytest.importorskip("torchvision.transforms.functional")
    photo = Image.open(CAT).crop((100, 100, 100 + size[0], 100 + size[1]))
    assert_array_equal(
        read(photo, 24, 22, resize=resize), transforms.center_crop(transforms.resize(photo, resize), (24, 22))
    )


def test_a_sliver_is_not_enlarged_whole():
    assert_array_equal(read(Image.new("L", (1, 1_000_000), 9), 224, 224), np.full((224, 224, 3), 9))


def test_a_photo_is_normalised_on_the_device_in_its_channel_order():
    image = {"order": "bgr", "mean": [0.1, 0.2, 0.3], "std": 0.5}
    inputs = {"x": {"shape": ["batch", 4, 6, 3], "layout": "nhwc", "image": image}}
    net = pipeline.load({"format": 1, "inputs": inputs, "layers": ["identity"]})
    assert_allclose(net(PICTURE)[0], np.moveaxis((PIXELS[..., ::-1] / 255 - image["mean"]) / 0.5, -1, 0), atol=1e-6)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "not a photo"), (b"<html>", "not a photo"), (CAT.read_bytes()[:9000], "truncated"), (None, "No such file")],
    ids=["empty", "text", "truncated", "missing"],
)
def test_an_unreadable_photo_is_named(tmp_path, data, message):
    if data is not None:
        (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(pipeline.InputError, match=rf"bad\.jpg: .*{message}"):
        read(tmp_path / "bad.jpg")


def test_a_folder_is_walked_in_order_and_once(tmp_path):
    names = ["b.jpg", "c.jpg", "a/z.jpg", ".hidden/x.jpg"]
    for name in reversed(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert list(walk(str(tmp_path))) == [str(tmp_path / name) for name in names[:3]]
