import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mechinterp.experiments.phinets import matrices
from mechinterp.experiments.phinets.configs.theory import get_config
from mechinterp.experiments.phinets.reduced import Flow, saddle_nodes

import mechinterp as mi


def by_autodiff(params):
    """On 12 samples whose x and two noises are orthogonal, so that means equal expectations."""
    x, first, second = np.split(np.sqrt(12) * np.eye(12), 3)
    x1, x2, stop = x + np.sqrt(1.5) * first, x + np.sqrt(1.5) * second, jax.lax.stop_gradient

    def loss(p):
        predicted = p["H"] @ p["F"] @ x1
        return (
            jnp.sum((predicted - stop(p["F"] @ x2)) ** 2)
            + jnp.sum((p["G"] @ predicted - stop(p["F"] @ x)) ** 2)
        ) / 24

    return jax.jit(jax.grad(loss))(params)


def test_the_matrix_flow_and_the_exact_reduced_flow_match_autodiff():
    rng, psi, gamma = (
        np.random.default_rng(0),
        np.array([0.5, -0.2, 0.1]),
        np.array([-0.5, 1.2, 0.3]),
    )
    random = {
        "F": rng.normal(size=(3, 4)),
        "H": rng.normal(size=(3, 3)),
        "G": rng.normal(size=(3, 3)),
    }
    aligned = {"F": np.eye(3, 4) * psi[:, None], "H": np.diag(psi), "G": np.diag(gamma)}
    with jax.enable_x64(True):
        ours, theirs = matrices.gradients(random, 1.5), by_autodiff(random)
        assert all(np.allclose(ours[name], theirs[name], 1e-12, 1e-12) for name in "FHG")
        slopes = by_autodiff(aligned)
        rates = np.array([-np.diag(slopes[name]) - 0.03 * np.diag(aligned[name]) for name in "HG"])
    assert Flow("exact", 0.03).rates(psi, gamma) == pytest.approx(rates, abs=1e-14)
    assert np.abs(Flow("printed", 0.03).rates(psi, gamma) - rates).max() > 0.1


@pytest.mark.parametrize(
    ("form", "decay", "sinks", "saddles"),
    [
        ("exact", 0.12, [0.336349, 0.250344], [0.238762, 0.106234]),
        ("exact", 0.03, [0.439664, 0.688636], [0.032623, 0.001157]),
        ("exact", 0.003, [0.411995, 0.932066], [0.003023, 0.000009]),
        ("exact", 1e-4, [-0.082413, -2.59953, 0.400519, 0.997154], [-0.0564, -1.431849, 1e-4, 0]),
        ("printed", 0.12, [], []),
        ("printed", 0.03, [0.389238, 0.05289], [0.032627, 0.001063]),
        (
            "printed",
            0.003,
            [0.247459, 1.926265, 0.399865, 0.007216],
            [0.003023, 9e-6, 0.374329, 1.122063],
        ),
        (
            "printed",
            1e-4,
            [-0.070095, -4.047576, 0.087577, 5.246367, 0.4, 0.00025],
            [-0.049353, -1.350409, 1e-4, 0, 0.39937, 1.002899],
        ),
        ("simsiam", 0.03, [0.367332, 0], [0.032668, 0]),
    ],
)
def test_equilibria(form, decay, sinks, saddles):
    found = [each for each in Flow(form, decay).equilibria() if each.psi]
    for is_sink, expected in ((True, sinks), (False, saddles)):
        assert np.ravel([each[:2] for each in found if each.is_sink == is_sink]) == pytest.approx(
            expected, abs=1e-6
        )


@pytest.mark.parametrize(
    ("form", "decays"),
    [
        ("exact", [0.12355843, 1.5735085e-4]),
        ("printed", [0.10850881, 4.64836e-3, 3.051127e-4]),
        ("simsiam", [0.1]),
        ("identity", [0.2]),
    ],
)
def test_saddle_nodes(form, decays):
    assert saddle_nodes(form) == pytest.approx(decays, rel=1e-6)


def test_a_trajectory_a_sinks_eigenvalues_and_the_basins():
    exact = Flow("exact", 0.03)
    assert exact.after([0.5, -0.5], 10) == pytest.approx([0.298676, -0.055713], abs=1e-6)
    assert exact.equilibria()[-1].eigenvalues == pytest.approx([-0.683381, -0.122467], abs=1e-6)
    assert [Flow(form, 0.03).collapses().sum() for form in ("exact", "printed", "simsiam")] == [
        1004,
        1011,
        840,
    ]


def test_from_random_matrices_each_mode_dies_or_ends_at_the_sink():
    state, _ = mi.train(
        matrices.flow_task(get_config("quick")), seeds=6, steps=20_000, eval_every=20_000
    )
    modes = np.linalg.eigvals(np.asarray(state.params["H"])).real
    assert set(modes.round(4).ravel()) == {0, 0.4397}
