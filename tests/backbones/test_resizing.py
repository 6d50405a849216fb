"""The quick way of resizing, against Pillow's and the model libraries' own."""

import io

import numpy as np
import open_clip
import pyarrow as pa
import pytest
import timm
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from cautious_monitor.backbones import BackboneOptions, load_pinned
from cautious_monitor.backbones.decoding import decode_image
from cautious_monitor.backbones.examples import example_photographs
from cautious_monitor.backbones.plain_jpegs import plain_jpeg
from cautious_monitor.backbones.preprocessing import Preprocessing
from cautious_monitor.backbones.resizing import Resizing
from cautious_monitor.errors import InputError
from tests.backbones import tiny_models
from tests.backbones.inputs import embed, encoded, load, picture
from tests.backbones.test_decoding import TWINS, with_orientation

RESIZING = Resizing(80, (72, 72), "bicubic", rounds_margins=True)
BY_PILLOW = transforms.Compose(
    [transforms.Resize(80, transforms.InterpolationMode.BICUBIC), transforms.CenterCrop(72)]
)
[JPEG] = example_photographs([(120, 171)])
PHOTOGRAPH = decode_image(JPEG)


def gaps(data, resizing=RESIZING, by_pillow=BY_PILLOW):
    return np.abs(resizing(data) - np.asarray(by_pillow(decode_image(data)), int))


@settings(max_examples=40)
@given(st.tuples(st.integers(5, 319), st.integers(5, 319)), st.sampled_from(["JPEG", "BMP"]))
@example((76, 76), "BMP")  # as long as the part of the resized image that is computed
@example((80, 131), "JPEG")
def test_pixels_are_pillows_to_within_rounding(size, form):
    assert gaps(encoded(PHOTOGRAPH.resize(size), form)).max() <= 2


@pytest.mark.parametrize("name", TWINS)
def test_unusual_images_are_read_as_before(name):
    assert gaps(TWINS[name][0]).max() <= 2


@pytest.mark.parametrize("size", [(331, 403), (807, 645), (1281, 1301)])
def test_a_large_jpeg_is_reduced_and_stays_in_place(size):
    phases = np.add.outer(*(np.arange(side) for side in size)) * 25 / min(size)
    waves = Image.fromarray((128 + 120 * np.sin(phases)).astype(np.uint8))
    squashing = Resizing((64, 80), (64, 80), "bilinear", rounds_margins=True)
    assert min(RESIZING.reduction(size), squashing.reduction(size)) > 1
    for data in (
        encoded(waves, "JPEG", quality=100),
        encoded(waves.convert("CMYK"), "JPEG", quality=100, progressive=True),
        *(with_orientation(waves, turn, "JPEG") for turn in range(2, 9)),
    ):
        for resizing, by_pillow in (
            (RESIZING, BY_PILLOW),
            (squashing, transforms.Resize((64, 80))),
        ):
            expected = np.asarray(by_pillow(decode_image(data)), float)
            errors = resizing(data) - expected
            assert np.abs(errors).mean() < 1.5
            for slopes in np.gradient(expected, axis=(0, 1)):
                shift_in_pixels = (errors * slopes).sum() / (slopes**2).sum()
                assert abs(shift_in_pixels) < 0.02


def test_the_pinned_way_gives_the_pixels_that_it_always_did():
    [data] = example_photographs([(640, 800)])
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", (200, 160))
    assert np.abs(RESIZING(data) - np.asarray(BY_PILLOW(image), int)).max() <= 1
    sides = (319, 320, 639, 640, 1279, 1280, 5000)
    assert [RESIZING.reduction((side, 6000)) for side in sides] == [1, 2, 2, 4, 4, 8, 8]


def test_a_plain_jpeg_is_decoded_exactly_as_any_other():
    for data in (
        JPEG,
        encoded(PHOTOGRAPH.convert("L"), "JPEG"),
        with_orientation(PHOTOGRAPH, 1, "JPEG"),
    ):
        np.testing.assert_array_equal(plain_jpeg(data).decode()[..., :3], decode_image(data))


def with_size(height, width):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + height.to_bytes(2) + width.to_bytes(2) + JPEG[at + 4 :]


def test_other_jpegs_are_not_plain():
    frame = JPEG.index(b"\xff\xc0")
    others = [
        with_orientation(PHOTOGRAPH, 3, "JPEG"),
        encoded(PHOTOGRAPH, "JPEG", xmp=b'<x tiff:Orientation="6"/>'),
        encoded(PHOTOGRAPH, "JPEG", progressive=True),
        encoded(PHOTOGRAPH, "JPEG", keep_rgb=True),
        encoded(PHOTOGRAPH.convert("CMYK"), "JPEG"),
        JPEG[: frame + 19] + JPEG[frame:],
        *(with_size(*size) for size in ((9000, 9000), (2, 200), (0, 0))),
    ]
    assert [plain_jpeg(data) for data in others] == [None] * len(others)


@pytest.mark.parametrize("size", [(171, 120), (900, 700)])
def test_a_cut_off_jpeg_is_refused_and_a_damaged_one_is_read_in_silence(size, capfd):
    data = encoded(PHOTOGRAPH.resize(size), "JPEG")
    with pytest.raises(InputError, match="cut off"):
        RESIZING(data[:-200])
    assert RESIZING(data[:-200] + b"\xff\xd9").shape == (72, 72, 3)
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 700), st.binary(min_size=1, max_size=3))
def test_a_damaged_jpeg_fares_as_it_did(place, junk):
    data = JPEG[:place] + junk + JPEG[place + len(junk) :]
    try:
        expected = decode_image(data)
    except InputError:
        with pytest.raises(InputError):
            RESIZING(data)
    else:
        assert gaps(data).max() <= 2 or RESIZING.reduction(expected.size) > 1


def timm_pipeline(**settings):
    return timm.data.create_transform(**{"input_size": 72, "crop_pct": 0.9} | settings)


@pytest.mark.parametrize(
    ("pipeline", "is_quick"),
    [
        (timm_pipeline(), True),
        (timm_pipeline(crop_mode="squash", input_size=(3, 64, 90)), True),
        (timm_pipeline(crop_mode="border"), False),
        (timm_pipeline(interpolation="nearest"), False),
        (timm_pipeline(crop_pct=1.15), False),
        (open_clip.image_transform(72, False), True),
        (open_clip.image_transform(72, False, resize_mode="squash"), True),
        (open_clip.image_transform(72, False, resize_mode="longest"), False),
    ],
)
def test_a_pipeline_is_replaced_only_by_its_equal(pipeline, is_quick):
    preprocessing = Preprocessing.of_pipeline(pipeline, quick=True)
    assert bool(preprocessing.pin) == is_quick
    assert_gives(preprocessing, pipeline(PHOTOGRAPH))


def assert_gives(preprocessing, normalised):
    mean, std = np.asarray(preprocessing.mean), np.asarray(preprocessing.std)
    expected = 255 * (normalised.numpy().transpose(1, 2, 0) * std + mean)
    np.testing.assert_allclose(preprocessing.pixels(JPEG), expected, atol=2.01)


SQUARE = {"height": 72, "width": 72}


@pytest.mark.parametrize(
    ("kind", "settings", "is_quick"),
    [
        ("ViT", {"size": SQUARE}, True),
        ("ViT", {"size": SQUARE, "do_normalize": False, "do_rescale": False}, True),
        ("CLIP", {"size": {"shortest_edge": 75}, "crop_size": SQUARE}, True),
        ("ConvNext", {"size": {"shortest_edge": 72}}, True),
        # It swaps red and blue, which only trying it shows.
        ("MobileViT", {"size": {"shortest_edge": 75}, "crop_size": SQUARE}, False),
    ],
)
def test_a_processor_is_replaced_only_by_its_equal(kind, settings, is_quick):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    preprocessing = Preprocessing.of_processor(processor, {}, quick=True)
    assert bool(preprocessing.pin) == is_quick
    assert_gives(preprocessing, processor(PHOTOGRAPH, return_tensors="pt")["pixel_values"][0])


def test_a_pin_that_names_no_resizing_keeps_the_librarys_pixels(tmp_path):
    model = tiny_models.save_timm(tmp_path)
    new, options = load(f"timm:{tmp_path}"), BackboneOptions(device="cpu")
    old_pin = dict(new.pin)
    assert old_pin.pop("resizing") == "reduced-uint8"
    old = load_pinned(old_pin, options)
    assert old.pin == old_pin

    [large] = example_photographs([(700, 900)])
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(model)).transforms
    exact = np.asarray(transforms.Compose(steps[:2])(Image.open(io.BytesIO(large))))
    kept, quick = (each.preparer.prepare(pa.array([large])).ready.values[0] for each in (old, new))
    np.testing.assert_array_equal(kept, exact)
    assert 0.3 < np.abs(quick - exact.astype(int)).mean() < 3

    on_both = [
        embed(each, [picture(0)]).embeddings for each in (old, load_pinned(new.pin, options))
    ]
    np.testing.assert_allclose(*on_both, atol=1e-3)
    with pytest.raises(InputError, match='resizing was "newer"'):
        load_pinned(old_pin | {"resizing": "newer"}, options)
