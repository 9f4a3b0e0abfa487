"""One mode of the linear PhiNet: ψ is the predictor h's eigenvalue, and γ is g's.

With a = 1 + σ² and weight decay ρ, both forms have

    dψ/dt = [1 + γ − a(1 + γ²)ψ] ψ² − ρψ.

"exact" has dγ/dt = (1 − aγψ) ψ³ − ργ, which follows from the matrix flow. "printed" lacks that γ.
It is the paper's form as we recall it, and we have not checked it against the paper. SimSiam has
γ ≡ 0, and g = I has γ ≡ 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from scipy import integrate, optimize

FORMS = ("exact", "printed")
FIXED_GAMMA = {"simsiam": 0.0, "identity": 1.0}
PSI, GAMMA = np.linspace(-0.5, 0.5, 40), np.linspace(-2, 2, 40)


class Equilibrium(NamedTuple):
    psi: float
    gamma: float
    eigenvalues: tuple[complex, ...]

    @property
    def is_sink(self) -> bool:
        return all(value.real < 0 for value in self.eigenvalues)


@dataclass(frozen=True)
class Flow:
    """`form` is one of `FORMS` or of `FIXED_GAMMA`."""

    form: str
    decay: float
    noise: float = 1.5

    def rates(self, psi: ArrayLike, gamma: ArrayLike) -> Float[np.ndarray, "2 *point"]:
        psi, gamma, a = np.asarray(psi), np.asarray(gamma), 1 + self.noise
        moves = self.form in FORMS
        gamma = gamma if moves else np.full_like(gamma, FIXED_GAMMA[self.form])
        of_psi = (1 + gamma - a * (1 + gamma**2) * psi) * psi**2 - self.decay * psi
        of_gamma = (
            1 - a * psi * (gamma if self.form == "exact" else 1)
        ) * psi**3 - self.decay * gamma
        return np.array([of_psi, of_gamma * moves])

    def jacobian(self, psi: float, gamma: float) -> Float[np.ndarray, "2 2"]:
        """By complex steps, which are exact for a polynomial."""
        step = 1e-30j
        columns = [self.rates(psi + step, gamma + 0j), self.rates(psi + 0j, gamma + step)]
        return np.asarray(np.transpose(columns).imag / step.imag)

    def equilibria(self) -> list[Equilibrium]:
        """All of them, in order of ψ. Setting dγ/dt to 0 gives γ, and leaves a polynomial in ψ."""
        x, a, one = Polynomial([0, 1]), 1 + self.noise, Polynomial([1])
        top, bottom = {
            "exact": (x**3, self.decay + a * x**4),
            "printed": ((1 - a * x) * x**3, self.decay * one),
        }.get(self.form, (FIXED_GAMMA.get(self.form, 0) * one, one))
        roots = (
            (bottom**2 + top * bottom - a * (bottom**2 + top**2) * x) * x - self.decay * bottom**2
        ).roots()
        moving, found = 2 if self.form in FORMS else 1, []
        for psi in sorted([0.0, *roots[np.abs(roots.imag) < 1e-9].real]):
            point = np.array([psi, top(psi) / bottom(psi)])
            for _ in range(3):  # Newton's method, as the roots of a long polynomial are rough
                point[:moving] -= np.linalg.solve(
                    self.jacobian(*point)[:moving, :moving], self.rates(*point)[:moving]
                )
            eigenvalues = np.linalg.eigvals(self.jacobian(*point)[:moving, :moving])
            found.append(Equilibrium(point[0], point[1], tuple(np.sort_complex(eigenvalues))))
        return found

    def after(
        self, starts: Float[ArrayLike, "*point 2"], time: float
    ) -> Float[np.ndarray, "*point 2"]:
        """Where each start is after this time. All are one banded system, for a stiff solver."""
        found = integrate.odeint(
            lambda y, _: self.rates(y[::2], y[1::2]).T.ravel(),
            np.ravel(starts),
            [0, time],
            ml=1,
            mu=1,
            rtol=1e-9,
            atol=1e-12,
            mxstep=10**6,
        )
        return np.asarray(found[-1].reshape(np.shape(starts)))

    def collapses(self) -> Bool[np.ndarray, "gamma psi"]:
        """For each start on the grid of PSI and GAMMA, whether |ψ| ends below ρ/4."""
        ends = self.after(np.stack(np.meshgrid(PSI, GAMMA), axis=-1), max(3000, 10 / self.decay))
        return np.asarray(np.abs(ends[..., 0]) < self.decay / 4)


def saddle_nodes(form: str, noise: float = 1.5) -> list[float]:
    """The decays from 1e-7 to 0.5 at which a sink and a saddle meet, largest first."""

    def count(log_decay: float) -> int:
        return len(Flow(form, float(np.exp(log_decay)), noise).equilibria())

    grid = np.linspace(np.log(0.5), np.log(1e-7), 80)
    counts = [count(each) for each in grid]
    return [
        float(
            np.exp(
                optimize.bisect(
                    lambda x, i=i: count(x) - (counts[i] + counts[i + 1]) / 2,
                    grid[i],
                    grid[i + 1],
                    xtol=1e-8,
                )
            )
        )
        for i in np.flatnonzero(np.diff(counts))
    ]
