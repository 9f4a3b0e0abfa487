"""Other lower confidence limits for a mean within 0 and 1, to compare with the one that we use."""

import numpy as np
from jaxtyping import Float

RISK = 0.025
_MEANS = np.linspace(0.001, 0.999, 999)
_MOST_STAKED = 0.99  # of the wealth, on one value

Values = Float[np.ndarray, "seed"]


def hoeffding(values: Values) -> float:
    return max(values.mean() - np.sqrt(np.log(1 / RISK) / (2 * len(values))), 0)


def anderson(values: Values) -> float:
    """The least mean within the band of Dvoretzky, Kiefer and Wolfowitz about the sample's CDF."""
    n = len(values)
    survival = np.arange(n, 0, -1) / n - np.sqrt(np.log(1 / RISK) / (2 * n))
    return float(np.diff(np.sort(values), prepend=0) @ survival.clip(0))


def betting(values: Values) -> float:
    """After Waudby-Smith and Ramdas: a mean is ruled out once bets against it win 1 / RISK."""
    n, seen = len(values), np.arange(1, len(values) + 1)
    means = (0.5 + values.cumsum()) / (seen + 1)
    variances = (0.25 + ((values - means) ** 2).cumsum()) / (seen + 1)
    stakes = np.sqrt(2 * np.log(1 / RISK) / (n * np.append(0.25, variances[:-1])))
    stakes = np.minimum(stakes[:, None], _MOST_STAKED / _MEANS)
    log_wealth = np.log1p(stakes * (values[:, None] - _MEANS)).cumsum(axis=0)
    return _last_ruled_out(log_wealth.max(axis=0))


def aimed_betting(values: Values) -> float:
    """After the STaR bets of Voráček and Orabona: each stake suits what is still to be won."""
    n, log_wealth, squares = len(values), np.zeros_like(_MEANS), _MEANS * (1 - _MEANS)
    for seen, value in enumerate(values):
        still_to_win = (np.log(1 / RISK) - log_wealth).clip(0)
        variance = np.minimum(squares / (seen + 1), _MEANS * (1 - _MEANS))
        stakes = np.sqrt(2 * still_to_win / ((n - seen) * variance))
        log_wealth += np.log1p(np.minimum(stakes, _MOST_STAKED / _MEANS) * (value - _MEANS))
        squares = squares + (value - _MEANS) ** 2
    return _last_ruled_out(log_wealth)


def _last_ruled_out(log_wealth: Float[np.ndarray, "mean"]) -> float:
    ruled_out = np.logical_and.accumulate(log_wealth >= np.log(1 / RISK))
    return float(_MEANS[ruled_out].max(initial=0))
