"""The book's one minibatch trainer: SGD with momentum, on several runs at once.

Runs are stacked along a first axis, so that a layer of all of them is one batched product. They
never interact: each has its own generator, batches, rate and decay, and perhaps its own data. In
the shapes below, R counts the runs and B the rows of a batch.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from ldsb_lib._support import devices
from ldsb_lib.data.dataset import Dataset
from ldsb_lib.heads import Head, History
from ldsb_lib.metrics import effective_ranks
from ldsb_lib.runs import Run

_RECORDS = 40  # at most; spaced quadratically, since most happens early
_BLOCK = 100  # steps whose row indices go to the device together
_RUNAWAY = 1e8  # healthy runs grow their weights by far less

# The gradient before an activation, from the gradient after it and the activation's output.
_BACKWARD: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda gradient, output: torch.ops.aten.threshold_backward(gradient, output, 0),
    "tanh": torch.ops.aten.tanh_backward,
    "sigmoid": torch.ops.aten.sigmoid_backward,
}


@torch.no_grad()
def train_stack(
    data: Dataset | Sequence[Dataset], runs: Sequence[Run], device: str = "auto"
) -> list[Head]:
    """One trained head a run, on the CPU and in the features' dtype.

    The runs may differ in seed, scale, rate and decay, and in nothing else. They share one data
    set, or each has its own, of any length but with the same columns and classes.
    """
    started, run = time.process_time(), runs[0]
    if len({each.shape() for each in runs}) > 1:
        raise ValueError("The runs of one stack may differ only in seed, scale, rate and decay.")
    sets = one_each(data, runs)
    if len({layout(each) for each in sets}) > 1:
        raise ValueError("The data sets of one stack must have the same columns and classes.")
    place, (d, classes, dtype) = devices.choose(device), layout(sets[0])
    generators = [torch.Generator().manual_seed(each.seed) for each in runs]
    heads = [
        Head(d, classes, each).to(dtype).initialise(generator)
        for each, generator in zip(runs, generators, strict=True)
    ]
    stack = Stack(heads, sets, place)
    orders = [row_order(x.labels, run, g) for x, g in zip(sets, generators, strict=True)]
    records = max(1, min(_RECORDS, run.steps // 50))
    recorded = {round(run.steps * (i / records) ** 2) for i in range(records + 1)}
    ranks = [stack.record(0)]
    for first in range(0, run.steps, _BLOCK):
        block = torch.stack([next(order) for order in orders], dim=1)  # (_BLOCK, R, B)
        block += stack.first_rows[:, None]
        for step, rows in enumerate(block.to(place, non_blocking=True)[: run.steps - first], first):
            stack.step(rows, run.rate_factor(step))
            if step + 1 in recorded:
                ranks.append(stack.record(step + 1))

    seconds = torch.tensor((time.process_time() - started) / len(runs))
    for i, head in enumerate(heads):
        for parameter, trained in zip(head.parameters(), stack.weights + stack.biases, strict=True):
            parameter.copy_(trained[i].view_as(parameter))
        head.history = History(torch.tensor(sorted(recorded)), torch.stack(ranks)[:, i], seconds)
    return heads


def one_each(data: Dataset | Sequence[Dataset], runs: Sequence[Run]) -> list[Dataset]:
    """The data set of each run."""
    sets = [data] * len(runs) if isinstance(data, Dataset) else data
    if not isinstance(sets, Sequence) or not all(isinstance(each, Dataset) for each in sets):
        raise TypeError("data must be an ldsb.Dataset(features, labels), or a list of them.")
    if len(sets) != len(runs):
        raise ValueError(f"Give one data set, or one for each of the {len(runs)} runs.")
    return list(sets)


def layout(data: Dataset) -> tuple[int, int, torch.dtype]:
    """What a head takes from its data: the number of features and of classes, and the dtype."""
    return data.features.shape[1], int(data.labels.max()) + 1, data.features.dtype


def row_order(labels: Tensor, run: Run, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless (_BLOCK, B) row indices: one shuffled pass after another, or class-balanced draws."""
    needed, waiting = _BLOCK * run.batch_size, torch.empty(0, dtype=torch.long)
    chances = 1 / labels.bincount().double()[labels]
    while True:
        passes = [
            torch.multinomial(chances, len(labels), replacement=True, generator=generator)
            if run.balanced
            else torch.randperm(len(labels), generator=generator)
            for _ in range(len(waiting), needed, len(labels))
        ]
        waiting = torch.cat([waiting, *passes]) if passes else waiting
        yield waiting[:needed].view(_BLOCK, -1)
        waiting = waiting[needed:]


class Stack:
    """The parameters, velocities and data of R runs, all on one device."""

    def __init__(
        self, heads: Sequence[Head], sets: Sequence[Dataset], device: torch.device
    ) -> None:
        self.runs, self.gains = [head.run for head in heads], heads[0].gains
        data, self.first_rows = _end_to_end(sets)
        run, dtype = self.runs[0], data.features.dtype
        layers = zip(*(head.parameters() for head in heads), strict=True)
        stacked = [torch.stack(layer).detach().to(device) for layer in layers]
        self.weights = stacked[: run.depth + 1]  # each (R, units, inputs)
        self.biases = [bias[..., None] for bias in stacked[run.depth + 1 :]]  # each (R, units, 1)
        self.weight_velocities = [torch.zeros_like(weight) for weight in self.weights]
        self.bias_velocities = [torch.zeros_like(bias) for bias in self.biases]
        settings = torch.tensor([(r.rate, r.decay) for r in self.runs], dtype=dtype, device=device)
        self.rates, self.decays = settings.T[..., None, None]  # each (R, 1, 1)
        self.limits = _RUNAWAY * self._sizes().clamp(min=1)

        low = run.precision == "bfloat16"
        if low and device.type == "cpu" and not _cpu_has_bfloat16():
            warnings.warn("This CPU lacks bfloat16: full precision is far faster.", stacklevel=2)
        self.features = data.features.to(device, torch.bfloat16 if low else dtype)
        self.labels = data.labels.to(device)
        # Runs with one seed and one set, as in a tuning grid, draw the same rows and share a copy.
        copies = 1 if len({each.seed for each in self.runs}) == len(set(sets)) == 1 else len(heads)
        self.batch = self.features.new_empty(copies, run.batch_size, self.features.shape[1])
        self.minus_ones = self.rates.new_full((len(heads), 1, run.batch_size), -1)

    def step(self, rows: Tensor, factor: float) -> None:
        """One step of each run on its own (R, B) rows, at `factor` times its rate."""
        run = self.runs[0]
        chosen = rows[: len(self.batch)].flatten()
        torch.index_select(self.features, 0, chosen, out=self.batch.flatten(0, 1))
        # Rows run along the last axis, which makes the first layer's product the quickest.
        inputs = [self.batch.expand(*rows.shape, -1).mT]  # each (R, inputs, B)
        for layer, (weight, gain) in enumerate(zip(self.weights, self.gains, strict=True)):
            z = torch.bmm(weight.to(inputs[-1].dtype), inputs[-1]).to(weight.dtype)
            if gain != 1:
                z *= gain
            if layer < len(self.biases):
                z += self.biases[layer]
            if layer < run.depth:
                inputs.append(getattr(z, f"{run.activation}_")())

        # The gradient of the mean cross entropy at the outputs: probability minus label.
        labels = self.labels[rows[:, None]]  # (R, 1, B)
        if z.shape[1] == 1:
            error = z.sigmoid_().sub_(labels)
        else:
            error = z.softmax(1).scatter_add_(1, labels, self.minus_ones)
        error /= run.batch_size

        # Backpropagation by hand, so that a product lands in the velocity with no gradient stored.
        for layer in range(run.depth, -1, -1):
            weight, velocity = self.weights[layer], self.weight_velocities[layer]
            x, gain = inputs[layer], self.gains[layer]
            if layer < len(self.biases):
                drift = self.bias_velocities[layer].mul_(run.momentum).add_(error.sum(2, True))
                self.biases[layer].addcmul_(drift, self.rates, value=-factor)
            if x.dtype == weight.dtype:
                velocity.baddbmm_(error, x.mT, beta=run.momentum, alpha=gain)
            else:
                velocity.mul_(run.momentum).add_(torch.bmm(error.to(x.dtype), x.mT), alpha=gain)
            if layer > 0:
                error = torch.bmm(weight.mT, error if gain == 1 else gain * error)
                error = _BACKWARD[run.activation](error, x)
            velocity.addcmul_(weight, self.decays)
            weight.addcmul_(velocity, self.rates, value=-factor)

    def record(self, step: int) -> Tensor:
        """The (R, depth) effective ranks. Only here does the host wait for the device."""
        for run, healthy in zip(self.runs, (self._sizes() < self.limits).tolist(), strict=True):
            if not healthy:
                raise ValueError(
                    f"Training diverged by step {step} at rate {run.rate:g} (seed {run.seed}). "
                    "Lower the rate, or scale the features down."
                )
        return torch.stack([effective_ranks(weight) for weight in self.weights[:-1]], dim=1).cpu()

    def _sizes(self) -> Tensor:
        return torch.stack([weight.norm(dim=(1, 2)) for weight in self.weights]).amax(0)


def _end_to_end(sets: Sequence[Dataset]) -> tuple[Dataset, Tensor]:
    """The distinct sets as one, and the (R,) row at which each run's own begins."""
    distinct = list(dict.fromkeys(sets))
    starts = torch.tensor([0, *map(len, distinct)]).cumsum(0)
    first_rows = starts[[distinct.index(each) for each in sets]]
    if len(distinct) == 1:  # it may fill most of the memory, so it is not copied
        return distinct[0], first_rows
    features = torch.cat([each.features for each in distinct])
    return Dataset(features, torch.cat([each.labels for each in distinct])), first_rows


def _cpu_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
