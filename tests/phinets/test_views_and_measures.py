import colorsys
import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.neighbors import KNeighborsClassifier

import mechinterp as mi
from mechinterp import analysis
from mechinterp.data import augmentation

IMAGE = np.random.default_rng(0).random((6, 6, 3), np.float32)


def plain(views):
    return np.asarray(views) * augmentation.DEVIATION + augmentation.MEAN


def test_the_colour_changes_in_every_order():
    factors, turn, ours = (
        np.array([1.3, 0.7, 1.4], np.float32),
        -0.08,
        jax.jit(augmentation.recoloured),
    )

    def with_hue(pixel):
        hue, *rest = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((hue + turn) % 1, *rest)

    for order in itertools.permutations(range(4)):
        x = IMAGE
        for change in order:
            grey = x @ [[0.299], [0.587], [0.114]]
            if change == 3:
                x = np.apply_along_axis(with_hue, -1, x)
            else:
                x = np.clip(
                    factors[change] * x + (1 - factors[change]) * (0, grey.mean(), grey)[change],
                    0,
                    1,
                )
        assert np.asarray(ours(IMAGE, np.array(order), factors, turn)) == pytest.approx(x, abs=1e-5)


def test_crops_fit_and_cover_the_range():
    draws = np.random.default_rng(0).random((4000, augmentation.CROP_DRAWS), np.float32)
    corner, size = np.moveaxis(
        jax.vmap(lambda each: augmentation.crop_box(each, 32, 32, 0.2))(draws), 1, 0
    )
    assert (corner.min(), (corner + size).max()) == (0, 32)
    assert np.quantile(size.prod(axis=1) / 1024, [0, 1]) == pytest.approx([0.2, 1], abs=0.02)
    assert np.quantile(size[:, 0] / size[:, 1], [0.01, 0.99]) == pytest.approx(
        [3 / 4, 4 / 3], abs=0.04
    )


def test_the_clean_view_is_pillows_resize_and_central_crop():
    pixels = np.random.default_rng(0).integers(60, 200, (1, 32, 32, 3), np.uint8)
    expected = np.asarray(Image.fromarray(pixels[0]).resize((36, 36), Image.BICUBIC))[2:34, 2:34]
    ours = jax.jit(mi.Augmentation().clean_views, static_argnums=1)(pixels, 32)
    assert 255 * plain(ours)[0] == pytest.approx(expected, abs=1.5)


def test_mirrors_and_greys_come_at_their_rates():
    ramp = np.zeros((2000, 4, 4, 3), np.uint8)
    ramp[..., 0] = [40, 80, 120, 160]
    views = plain(
        jax.jit(mi.Augmentation().random_views, static_argnums=2)(jax.random.key(0), ramp, 4)
    )
    assert np.mean(
        views[:, :, 0].sum(axis=(1, 2)) > views[:, :, -1].sum(axis=(1, 2))
    ) == pytest.approx(0.5, abs=0.04)
    assert np.mean(np.ptp(views, axis=-1).max(axis=(1, 2)) < 1e-4) == pytest.approx(0.2, abs=0.03)


def test_the_blur_is_gaussian():
    image = np.random.default_rng(0).random((20, 20, 3), np.float32)
    expected = ndimage.gaussian_filter(image, 1.5, radius=6, axes=(0, 1))
    assert np.asarray(augmentation.blurred(image, 1.5))[6:14, 6:14] == pytest.approx(
        expected[6:14, 6:14], abs=1e-5
    )


def test_knn_is_scikit_learns_and_can_be_kept_to_some_classes():
    rng = np.random.default_rng(0)
    bank, labels, queries = (
        rng.normal(size=(300, 5)),
        rng.integers(4, size=300),
        rng.normal(size=(270, 5)),
    )
    theirs = KNeighborsClassifier(
        20, weights=lambda distance: np.exp(-distance / 0.1), metric="cosine"
    )
    for allowed in (np.ones(4, bool), np.arange(4) >= 2):
        ours = analysis.knn_predictions(
            bank, labels, queries, 4, neighbours=20, allowed=np.tile(allowed, (270, 1))
        )
        assert list(ours) == list(
            theirs.fit(bank[allowed[labels]], labels[allowed[labels]]).predict(queries)
        )


def test_measures_of_collapse_at_their_ends():
    cross = np.vstack([np.eye(6), -np.eye(6)])
    assert (analysis.effective_rank(cross), analysis.normalized_spread(cross)) == pytest.approx(
        (6, 1), rel=1e-5
    )
    assert (
        analysis.effective_rank(cross * 0 + 1),
        analysis.normalized_spread(cross * 0 + 1),
    ) == pytest.approx((1, 0), abs=1e-6)
    assert analysis.stable_rank(np.diag([2.0, 1])) == pytest.approx(1.25)


@pytest.mark.parametrize("stream", [False, True])
def test_an_epoch_shows_each_of_its_tasks_images_once(stream):
    pixels = np.arange(24, dtype=np.uint8)[:, None, None, None] * np.ones((4, 4, 1), np.uint8)
    images = mi.Images([pixels], np.arange(24) % 4)
    feed, key = (
        mi.ImageFeed(mi.ImageSet("test", images, images), 4, 2, 6, stream, 0),
        jax.random.key(0),
    )
    data = feed.data | (feed.stream.load(0) if stream else {})
    batch = jax.jit(lambda step, data: feed.batch(mi.Context(key, key, step, None, {}, data)))
    epochs = np.reshape([batch(step, data)[:, 0, 0, 0] for step in range(12)], (4, 12))
    for epoch, classes in zip(epochs, ([0, 1], [0, 1], [2, 3], [2, 3]), strict=True):
        assert sorted(epoch) == [n for n in range(24) if n % 4 in classes]
    assert list(epochs[0]) != list(epochs[1])


def test_a_probe_learns_from_what_the_encoder_gives():
    labels = np.arange(30) % 3
    data = (np.eye(3, dtype=np.float32)[labels], labels)
    assert mi.probe_accuracy(data, data, epochs=20) == 1

    def encode(shift, key, inputs):
        return jax.numpy.roll(inputs, shift, axis=1)

    assert mi.probe_accuracy(data, data, epochs=20, encode=encode, weights=np.int32(1)) == 0


IMAGES = mi.Images([np.zeros((6, 4, 4, 1), np.uint8)], np.arange(6) % 3)
PAIR = (np.eye(3), np.arange(3))
CURVES = pd.DataFrame({"step": [0, 0], "accuracy": [0, 1]})


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: mi.Augmentation(mirror=50), "mirror must be at least 0 and at most 1"),
        (lambda: mi.Augmentation().clean_views(IMAGE[None], 4), "must be uint8"),
        (lambda: mi.ImageFeed(mi.ImageSet("", IMAGES, IMAGES), 7), "batch_size must be at most 6"),
        (lambda: mi.ImageFeed(mi.ImageSet("", IMAGES, IMAGES), 2, 2, 5), "cannot share 3 classes"),
        (lambda: mi.ImageFeed(mi.ImageSet("", IMAGES, IMAGES), 2, 3), "task_steps must be at"),
        (lambda: mi.probe_accuracy(PAIR, (np.eye(3), np.arange(3) - 1)), "test_data needs a label"),
        (lambda: mi.probe_accuracy(PAIR, (np.eye(4), np.arange(4))), "of one width"),
        (lambda: analysis.steps_to_reach(CURVES, "accuracy", 1), "several runs"),
        (lambda: analysis.steps_to_reach(CURVES, "acuracy", 1), "Did you mean 'accuracy'"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(mi.UsageError, match=cause):
        mistake()
