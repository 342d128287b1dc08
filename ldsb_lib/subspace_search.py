"""Find P by optimisation, for a model whose weights do not show it (Section 4.4.3)."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from ldsb_lib._support import checks
from ldsb_lib.data.dataset import Dataset
from ldsb_lib.metrics import logits_of, predicted
from ldsb_lib.subspace import Subspace

_BATCH = 128
_RATE = 0.3  # Adam's, for a matrix whose entries start at size 1; it falls linearly to 0


def fit_subspace(
    model: nn.Module,
    data: Dataset,
    rank: int,
    *,
    uniformity: float = 1.0,
    steps: int = 400,
    seed: int = 0,
) -> Subspace:
    """The subspace that minimises L(f(Px), y) + λ L(f(P⊥x), uniform), with L the cross entropy.

    `uniformity` is λ. `model` gives (n, classes) logits and is not changed. The search moves a
    free (d, rank) matrix and takes P from its QR factors, so P is a projection at every step.
    """
    x, d = data.features, data.features.shape[1]
    uniformity, steps = checks.number("uniformity", uniformity), checks.integer("steps", steps)
    predicted(logits_of(model, x[:1]), data)  # refuses labels that the model does not have
    free = (Subspace.random(d, rank, seed=seed).basis * d**0.5).to(x).requires_grad_()
    optimiser = torch.optim.Adam([free], lr=_RATE)
    generator = torch.Generator().manual_seed(seed)
    with torch.enable_grad():
        for step, rows in enumerate(torch.randint(len(x), (steps, _BATCH), generator=generator)):
            basis, batch = torch.linalg.qr(free).Q, x[rows]
            inside = batch @ basis @ basis.T
            logits = model(inside)
            loss = cross_entropy(logits, data.labels[rows].to(logits.device))
            loss = loss - uniformity * model(batch - inside).log_softmax(1).mean()
            (free.grad,) = torch.autograd.grad(loss, free)
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
            optimiser.step()
    return Subspace(torch.linalg.qr(free.detach().cpu().double()).Q)
