"""Quick heads that train alike whatever the features' origin, unit and orientation."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ldsb_lib.auditing.models import Logits
from ldsb_lib.data.dataset import Dataset
from ldsb_lib.runs import Run
from ldsb_lib.subspace import signs
from ldsb_lib.training import train_stack

_ROUNDING = 1e-12  # a direction with less of the squares than this holds only rounding error
_SQUARED_NORM = 50  # of a row, on average; it suits the rich regime's rate of 1


def principal_axes(rows: Tensor, squares: float = 0) -> Tensor:
    """The (d, r) singular directions of (n, d) rows, largest first, less those that are empty.

    Empty is judged against the largest direction, or against `squares` if that is larger.
    """
    is_wide = len(rows) < rows.shape[1]
    values, vectors = torch.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    vectors = vectors[:, values > _ROUNDING * max(values[-1], squares)].flip(1)
    axes = rows.T @ vectors if is_wide else vectors
    return axes / axes.norm(dim=0)


@dataclass(frozen=True)
class Recipe:
    """How an audit trains its heads."""

    run: Run
    device: str
    dtype: torch.dtype


class QuickHeads:
    """Heads for one set of (n, d) float64 rows.

    They train on the rows' principal components, divided by one number. Shifting, rescaling or
    rotating the rows leaves those as they were, so it changes nothing in the run.
    """

    def __init__(self, rows: Tensor, recipe: Recipe, squares: float = 0) -> None:
        self.recipe, self.centre = recipe, rows.mean(0)
        centred = rows - self.centre
        self.axes = principal_axes(centred, squares)
        scores = centred @ self.axes
        self.squares = float(scores.norm()) ** 2
        self.factors = signs(scores) * (_SQUARED_NORM * len(rows) / (self.squares or 1)) ** 0.5
        self.scores = scores.mul_(self.factors).to(recipe.dtype)

    def fit(self, labels: Tensor, *, decay: float = 1e-4) -> Logits:
        """A head for (n,) class indices, as a function of rows in the original coordinates."""
        if not self.squares:
            return lambda x: x.new_zeros(len(x), 2)
        run = replace(self.recipe.run, decay=decay)
        (head,) = train_stack(Dataset(self.scores, labels), [run], self.recipe.device)
        head.double().requires_grad_(False)
        head.weights[0] = nn.Parameter((head.weights[0] * self.factors) @ self.axes.T, False)
        return lambda x: head(x - self.centre)
