"""The fully connected networks that sit on top of features, and how they start (Section 3.2)."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ldsb_lib._support import devices
from ldsb_lib.metrics import as_logits
from ldsb_lib.runs import Run


@dataclass(frozen=True)
class History:
    """What the trainer noted at t steps along the way, the first and last among them."""

    steps: Tensor  #: (t,)
    effective_rank: Tensor  #: (t, depth), of each hidden layer's weights
    seconds: Tensor  #: (), the processor time of the whole run, or on a GPU the time that passed


class Head(nn.Module):
    """Features (n, d) to logits (n, classes). All parameters are zero until `initialise`.

    Two classes share one output f, as in the paper, and get the logits (-f/2, f/2), whose cross
    entropy is the logistic loss of f. Inputs are moved to the head's device and dtype.
    """

    history: History  #: the effective ranks through training

    def __init__(self, inputs: int, classes: int, run: Run) -> None:
        super().__init__()
        self.run, self.classes = run, classes
        sizes = [inputs, *[run.width] * run.depth, 1 if classes == 2 else classes]
        self.weights = nn.ParameterList(torch.zeros(m, d) for d, m in itertools.pairwise(sizes))
        biased = sizes[1:] if run.regime == "standard" else sizes[1:-1]
        self.biases = nn.ParameterList(torch.zeros(m) for m in biased)
        # A gain multiplies a layer's weights. Past one hidden layer, the rich ones are those of
        # Yang and Hu's (2021) feature-learning limit, written so that one rate serves all layers.
        self.gains = [1.0] * (run.depth + 1)
        if run.regime == "rich":
            self.gains[1:] = [*[run.width**-0.5] * (run.depth - 1), 1 / run.width]

    @torch.no_grad()
    def initialise(self, generator: torch.Generator) -> "Head":
        """Draw the parameters: on the CPU in float64, so that a seed means the same everywhere."""
        for layer, weight in enumerate(self.weights):
            drawn = self.run.scale * _draw(self.run, layer, *weight.shape, generator=generator)
            weight.copy_(drawn[:, :-1])
            if layer < len(self.biases):
                self.biases[layer].copy_(drawn[:, -1])
        return self

    def forward(self, features: Tensor) -> Tensor:
        """The logits of each row."""
        x = features if isinstance(features, Tensor) else torch.tensor(np.asarray(features, float))
        x = devices.move(x, self.weights[0].device, self.weights[0].dtype)
        if x.shape[-1] != (d := self.weights[0].shape[1]):
            raise ValueError(f"This head was trained on {d} features a row, not {x.shape[-1]}.")
        for layer, (weight, gain) in enumerate(zip(self.weights, self.gains, strict=True)):
            x = gain * (x @ weight.T)
            if layer < len(self.biases):
                x = x + self.biases[layer]
            if layer < self.run.depth:
                x = getattr(torch, self.run.activation)(x)
        return as_logits(x)


def _draw(run: Run, layer: int, units: int, inputs: int, *, generator: torch.Generator) -> Tensor:
    """One layer's (units, inputs + 1) initial values. The last column is the bias."""
    drawn = torch.empty(units, inputs + 1, dtype=torch.float64)
    if run.regime == "standard":
        return drawn.uniform_(-1, 1, generator=generator) / inputs**0.5
    drawn.normal_(generator=generator)
    if run.regime == "rich" and layer == 0:
        return drawn / drawn.norm(dim=1, keepdim=True)  # (w, b) uniform on the sphere
    drawn[:, -1] = 0
    if run.regime == "lazy":
        return drawn / inputs**0.5
    return drawn.sign() if layer == run.depth else drawn * 2**0.5
