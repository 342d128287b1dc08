"""Data sets in which we know which coordinate is the simple one."""

import torch
from torch import Tensor

from ldsb_lib import checks
from ldsb_lib.data.dataset import Dataset

_MOST_ENTRIES = 10**9
_MOST_ROTATED = 10_000


def make_ifm(
    n: int, *, d: int, gamma: float, spread: float = 0.5, rotate: bool = False, seed: int = 0
) -> Dataset:
    """n float64 rows of an independent features model (Section 4.1), in shuffled equal classes.

    With y = -1 for class 0 and +1 for class 1, coordinate 0 is y * (gamma + U[0, 1]): a threshold
    separates it. Each other coordinate is U[-spread, spread] for class 0 and +-U[1, 1.5] for
    class 1: it predicts as well, but needs two thresholds. `rotate` turns the whole set at random,
    and `.direction` says where coordinate 0 went. Split one call's rows to share a rotation.
    """
    n = checks.integer("n", n, 2, _MOST_ENTRIES // 2)
    d = checks.integer("d", d, 2, min(_MOST_ENTRIES // n, _MOST_ROTATED if rotate else 10**6))
    gamma = checks.number("gamma", gamma)
    spread = checks.number("spread", spread, 0, 0.99)
    generator = torch.Generator().manual_seed(checks.integer("seed", seed, 0))
    labels = torch.randperm(n, generator=generator) % 2
    u = 2 * torch.rand(n, d, generator=generator, dtype=torch.float64) - 1
    features = torch.where(labels[:, None] == 1, u.sign() + u / 2, spread * u)
    features[:, 0] = (2 * labels - 1) * (gamma + u[:, 0].abs())
    if not rotate:
        return Dataset(features, labels, direction=(torch.arange(d) == 0).double())
    rotation = _rotation(d, generator)
    return Dataset(features @ rotation, labels, direction=rotation[0])


def _rotation(d: int, generator: torch.Generator) -> Tensor:
    q, r = torch.linalg.qr(torch.randn(d, d, generator=generator, dtype=torch.float64))
    return q * r.diagonal().sign()  # the signs make it uniform, and the same under any LAPACK
