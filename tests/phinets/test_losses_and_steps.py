"""Losses and their stop-gradients against PyTorch, and the step's bookkeeping."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from mechinterp.experiments.phinets.learner import Learner, PredictorAtPeak
from mechinterp.experiments.phinets.losses import Method, Parts
from mechinterp.experiments.phinets.measures import forgetting
from mechinterp.experiments.phinets.networks import siamese
from mechinterp.experiments.phinets.settings import image_settings
from torch.nn import functional

import mechinterp as mi

METHODS = [
    Method("simsiam"),
    Method("simsiam", stop_gradient=False),
    Method("phinet", weight=0.7),
    Method("phinet", similarity="cosine", g="h"),
    Method("x_phinet", g="identity"),
    Method("byol"),
    Method("barlow_twins"),
    Method("rm_simsiam"),
]


def torch_loss(method, W, x0, x1, x2):
    def f(x, name="f"):
        return torch.tanh(x @ W[name])

    def cos(u, v):
        return -functional.cosine_similarity(u, v.detach() if method.stop_gradient else v).mean()

    z1, z2 = f(x1), f(x2)
    p1, p2, u1, u2 = f(z1, "h"), f(z2, "h"), f(x1, "slow"), f(x2, "slow")
    if method.name == "barlow_twins":
        K = torch.einsum(
            "bi,bj->ij", *(functional.batch_norm(z, None, None, training=True) for z in (z1, z2))
        ) / len(z1)
        return ((1 - K.diag()) ** 2).sum() + 0.005 * (K - K.diag().diag()).pow(2).sum()
    if method.name == "byol":
        return (cos(p1, u2) + cos(p2, u1)) / 2
    loss = (cos(p1, z2) + cos(p2, z1)) / 2
    if method.name == "rm_simsiam":
        loss = loss + (cos(p1, u1) + cos(p1, u2)) / 2
    if "phinet" in method.name:
        z0 = f(x0, "slow" if method.name == "x_phinet" else "f").detach()
        for p in (p1, p2):
            y = p if method.g == "identity" else f(p, "h" if method.g == "h" else "g")
            loss = (
                loss
                + method.weight
                * (functional.mse_loss if method.similarity == "mse" else cos)(y, z0)
                / 2
            )
    return loss


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_each_loss_and_its_gradients(method):
    rng = np.random.default_rng(0)
    views = rng.normal(size=(3, 9, 5)).astype(np.float32)
    W = {name: rng.normal(0, 0.5, (5, 5)).astype(np.float32) for name in Parts._fields}

    def ours(weights):
        parts = [lambda x, w=weights[name]: jnp.tanh(x @ w) for name in Parts._fields]
        return method.loss(Parts(*parts), *views)

    value, gradients = jax.jit(jax.value_and_grad(ours))(W)
    theirs = {name: torch.tensor(w, requires_grad=True) for name, w in W.items()}
    (expected := torch_loss(method, theirs, *torch.tensor(views))).backward()
    assert float(value) == pytest.approx(expected.item(), rel=1e-5, abs=1e-6)
    for name in "fhg":
        wanted = np.zeros((5, 5)) if theirs[name].grad is None else theirs[name].grad.numpy()
        assert np.asarray(gradients[name]) == pytest.approx(wanted, abs=2e-5)


def stepped(method, model=None, steps=2, is_later_task=False, side=4, **schedule):
    """The first state and each later one, on fixed views."""
    if model is None:
        model = image_settings("quick").model
        model.update(backbone="mlp", widths=(8,), embedding_width=6, predictor_width=4)
    optimizer = PredictorAtPeak("sgd", 0.1, 1e-3, momentum=0.9, **schedule)
    learner, key = (
        Learner(siamese(model), method, optimizer, mi.Augmentation(), side),
        jax.random.key(0),
    )
    rng = np.random.default_rng(0)
    views = tuple(rng.normal(size=(3, 4, side, side, 3)).astype(np.float32))
    quickly = {"compiler_options": {"xla_backend_optimization_level": 0}}
    pixels = rng.integers(256, size=(4, side, side, 3), dtype=np.uint8)
    task = learner.task(lambda _: pixels, lambda own: own.data, 0 if is_later_task else steps)
    context = mi.Context(key, key, jnp.int32(0), None, {}, views)
    states, step = [jax.jit(task.init, **quickly)(context)], jax.jit(task.step, **quickly)
    for index in range(steps):
        states.append(step(states[-1], context._replace(step=jnp.int32(index))))
    return states


def flat(tree, *names):
    return np.concatenate(
        [np.ravel(leaf) for name in names for leaf in jax.tree.leaves(tree[name])]
    )


@pytest.mark.slow
def test_phinet_without_its_second_term_steps_exactly_as_simsiam():
    shared = ("backbone", "projector", "h")
    simsiam, without, with_it = (
        flat(stepped(method)[-1].params, *shared)
        for method in (Method("simsiam"), Method(weight=0), Method())
    )
    assert np.array_equal(simsiam, without)
    assert not np.allclose(simsiam, with_it)


def test_the_slow_encoder_lags_a_step_and_only_h_skips_the_warm_up():
    states = stepped(Method("x_phinet", ema=0.75), steps=3, warmup_steps=2)
    fast = [flat(state.params, "backbone", "projector") for state in states]
    slow = [flat(state.extras["slow"]["params"], "backbone", "projector") for state in states]
    assert slow[3] == pytest.approx(0.75 * slow[2] + 0.25 * fast[2], abs=1e-6)
    assert not np.allclose(slow[3], slow[2])
    moved = {
        name: not np.array_equal(*(flat(s.params, name) for s in states[:2]))
        for name in states[0].params
    }
    assert moved == {"backbone": False, "projector": False, "g": False, "h": True}
    own, other = (
        flat(each["batch_stats"], "backbone")
        for each in (states[1].extras["slow"], states[1].extras)
    )
    assert not np.allclose(own, other)


@pytest.mark.slow
def test_rm_simsiam_pulls_the_fast_weights_back_on_later_tasks():
    method = Method("rm_simsiam", ema=0.5)
    _, before, after = stepped(method, is_later_task=True)
    fast, slow = flat(before.params, "backbone"), flat(before.extras["slow"]["params"], "backbone")
    assert flat(after.extras["slow"]["params"], "backbone") == pytest.approx(
        0.75 * slow + 0.25 * fast, abs=1e-6
    )


@pytest.mark.slow
def test_the_resnet_has_the_published_sizes_and_takes_a_step():
    first, second = stepped(
        dataclasses.replace(Method(), third_view="augmented"),
        image_settings("paper").model,
        1,
        side=8,
    )
    sizes = {name: len(flat(first.params, name)) for name in first.params}
    assert sizes == {"backbone": 11_168_832, "projector": 5_255_168, "h": 2_100_736, "g": 2_100_736}
    before, after = (state.params["backbone"]["Conv_0"]["kernel"] for state in (first, second))
    assert np.isfinite(after).all()
    assert np.abs(after - before).max() > 1e-3  # far beyond what weight decay does


def test_a_convolution_in_blocks_has_the_plain_ones_gradients():
    """Its patches are large enough for three blocks of two images."""
    rng = np.random.default_rng(0)
    shapes = (6, 47, 48, 24), (3, 3, 24, 4), (6, 24, 24, 4)
    x, kernel, cotangent = (rng.normal(size=shape).astype(np.float32) for shape in shapes)

    def ours(x, kernel):
        return mi.vision.Conv(4, 3, 2).apply({"params": {"kernel": kernel}}, x)

    def plain(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (2, 2), [(1, 1)] * 2, None, None, layout)

    def with_gradients(convolve):
        maps, back = jax.vjp(convolve, x, kernel)
        return maps, *back(cotangent)

    assert "length=3" in str(jax.make_jaxpr(ours)(x, kernel))
    for found, expected in zip(with_gradients(ours), with_gradients(plain), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 2), (7, 2)])
def test_a_convolution_is_pytorchs(size, stride):
    rng = np.random.default_rng(0)
    x, kernel = (
        rng.normal(size=shape).astype(np.float32) for shape in ((2, 9, 8, 3), (size, size, 3, 4))
    )
    ours = jax.jit(mi.vision.Conv(4, size, stride).apply)({"params": {"kernel": kernel}}, x)
    theirs = functional.conv2d(
        torch.tensor(x).permute(0, 3, 1, 2),
        torch.tensor(kernel).permute(3, 2, 0, 1),
        None,
        stride,
        size // 2,
    )
    assert np.asarray(ours) == pytest.approx(theirs.permute(0, 2, 3, 1).numpy(), abs=1e-4)


def test_mixed_precision_and_the_large_stem_keep_float32_weights_and_features():
    model = mi.vision.ResNet18("large", jnp.bfloat16)
    features, variables = jax.eval_shape(
        model.init_with_output, jax.random.key(0), jnp.zeros((2, 96, 96, 3))
    )
    assert (features.shape, {leaf.dtype for leaf in jax.tree.leaves((features, variables))}) == (
        (2, 512),
        {np.dtype("float32")},
    )
    assert (
        sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == 11_176_512
    )  # torchvision's


def test_forgetting_by_hand():
    assert forgetting(np.array([[0.9, 1.0, 0], [0.8, 0.7, 0], [0.6, 0.8, 0.5]])) == pytest.approx(
        0.15
    )
