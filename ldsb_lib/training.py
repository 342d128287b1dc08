"""The book's one minibatch trainer: SGD with momentum, on several runs at once.

Runs are stacked along a first axis, so that a layer of all of them is one batched product. They
never interact: each has its own generator, batches, rate and decay, and perhaps its own data. In
the shapes below, R counts the runs and B the rows of a batch.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import torch
from torch import Tensor

from ldsb_lib._support import devices, replay
from ldsb_lib.data.dataset import Dataset
from ldsb_lib.heads import Head, History
from ldsb_lib.metrics import effective_ranks
from ldsb_lib.runs import Run

_RECORDS = 40  # at most; spaced quadratically, since most happens early
_BLOCK = 100  # steps whose row indices go to the device together
_RUNAWAY = 1e8  # healthy runs grow their weights by far less

# Each activation, in place. Then, for the chain rule: the operation that takes the gradient after
# it and its output to the gradient before it, and that operation's other arguments.
_ACTIVATIONS = {
    "relu": (Tensor.relu_, torch.ops.aten.threshold_backward.grad_input, (0,)),
    "tanh": (Tensor.tanh_, torch.ops.aten.tanh_backward.grad_input, ()),
    "sigmoid": (Tensor.sigmoid_, torch.ops.aten.sigmoid_backward.grad_input, ()),
}


@torch.no_grad()
def train_stack(
    data: Dataset | Sequence[Dataset], runs: Sequence[Run], device: str = "auto"
) -> list[Head]:
    """One trained head a run, on the CPU and in the features' dtype.

    The runs may differ in seed, scale, rate and decay, and in nothing else. They share one data
    set, or each has its own, of any length but with the same columns and classes.
    """
    run, place = runs[0], devices.choose(device)
    clock = devices.clock(place)
    started = clock()
    if len({each.shape() for each in runs}) > 1:
        raise ValueError("The runs of one stack may differ only in seed, scale, rate and decay.")
    sets = one_each(data, runs)
    if len({layout(each) for each in set(sets)}) > 1:
        raise ValueError("The data sets of one stack must have the same columns and classes.")
    d, classes, dtype = layout(sets[0])
    generators = [torch.Generator().manual_seed(each.seed) for each in runs]
    heads = [
        Head(d, classes, each).to(dtype).initialise(generator)
        for each, generator in zip(runs, generators, strict=True)
    ]
    orders = [row_order(x.labels, run, g) for x, g in zip(sets, generators, strict=True)]
    # Inference mode makes each call cheaper. A CUDA graph has no calls, and must not be made in it.
    with devices.full_float32(), torch.inference_mode(place.type == "cpu"):
        stack = Stack(heads, sets, place)
        ranks = _descend(stack, orders)

    steps, histories = torch.tensor(list(ranks)), torch.stack(list(ranks.values()), dim=1)
    seconds = torch.tensor((clock() - started) / len(runs))
    for i, head in enumerate(heads):
        for parameter, trained in zip(head.parameters(), stack.weights + stack.biases, strict=True):
            parameter.copy_(trained[i].view_as(parameter))
        head.history = History(steps.clone(), histories[i].clone(), seconds)
    return heads


def _descend(stack: "Stack", orders: list[Iterator[Tensor]]) -> dict[int, Tensor]:
    """Take all the steps. Gives the (R, depth) effective ranks after some of them."""
    run, rates = stack.runs[0], stack.rates
    records = max(1, min(_RECORDS, run.steps // 50))
    recorded = {round(run.steps * (i / records) ** 2) for i in range(records + 1)}
    ranks = {0: stack.record(0)}
    take = replay.Replayed(stack.step, stack.state) if rates.is_cuda else stack.step
    for first in range(0, run.steps, _BLOCK):
        steps = range(first, min(first + _BLOCK, run.steps))
        block = torch.stack([next(order) for order in orders], dim=1)  # (_BLOCK, R, B)
        block += stack.first_rows[:, None]
        factors = rates.new_tensor([run.rate_factor(step) for step in steps]).view(-1, 1, 1, 1)
        batches = block[: len(steps)].flatten(1).to(rates.device)
        for step, rows, scaled in zip(steps, batches, factors * rates, strict=True):
            take(rows, scaled)
            if step + 1 in recorded:
                ranks[step + 1] = stack.record(step + 1)
    return ranks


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


@dataclass
class _Layer:
    """One layer of R runs, with the memory that its step needs. Rows run along the last axis."""

    weight: Tensor  # (R, units, inputs)
    gain: float
    x: Tensor  # (R, inputs, B): the batch, or the output of the layer before
    bias: Tensor | None  # (R, units, 1), like its gradient
    bias_gradient: Tensor | None

    def __post_init__(self) -> None:
        self.velocity = torch.zeros_like(self.weight)
        # The output. On the way back it is overwritten with the gradient before the activation.
        self.z = self.weight.new_empty(*self.weight.shape[:2], self.x.shape[2])
        # To a small network even a view is dear, so these are taken once.
        self.weight_t, self.x_t = self.weight.mT, self.x.mT
        self.is_rounded = self.x.dtype != self.weight.dtype

    def forward(self) -> Tensor:
        if self.is_rounded:  # only ever the first layer, which has a bias and no gain
            assert self.bias is not None
            return torch.add(self.weight.to(self.x.dtype) @ self.x, self.bias, out=self.z)
        if self.bias is None:
            return self.z.baddbmm_(self.weight, self.x, beta=0, alpha=self.gain)
        return torch.baddbmm(self.bias, self.weight, self.x, alpha=self.gain, out=self.z)

    def accumulate(self, momentum: float) -> None:
        """Let the weights' gradient land straight in their velocity, so that it is never stored."""
        if self.bias is not None:
            torch.sum(self.z, 2, True, out=self.bias_gradient)
        if self.is_rounded:
            self.velocity.mul_(momentum).add_(self.z.to(self.x.dtype) @ self.x_t)
        else:
            self.velocity.baddbmm_(self.z, self.x_t, beta=momentum, alpha=self.gain)

    def pass_back(self, out: Tensor) -> Tensor:
        """The gradient at the layer's input."""
        if self.z.shape[1] == 1:  # an outer product, at which a matrix library is slow
            return torch.mul(
                self.weight_t, self.z if self.gain == 1 else self.gain * self.z, out=out
            )
        return out.baddbmm_(self.weight_t, self.z, beta=0, alpha=self.gain)


class Stack:
    """The parameters, velocities and data of R runs, all on one device.

    A step runs the same operations on the same memory every time, and all that changes between
    steps comes in as a tensor. So a CPU does not wait for fresh pages, and a GPU can replay it.
    """

    def __init__(
        self, heads: Sequence[Head], sets: Sequence[Dataset], device: torch.device
    ) -> None:
        self.runs = [head.run for head in heads]
        data, self.first_rows = _end_to_end(sets)
        run, dtype = self.runs[0], data.features.dtype
        settings = torch.tensor([(r.rate, r.decay) for r in self.runs], dtype=dtype, device=device)
        self.rates, self.decays = settings.T.contiguous()[..., None, None]  # each (R, 1, 1)

        low = run.precision == "bfloat16"
        if low and not devices.has_bfloat16(device):
            kind = "CPU" if device.type == "cpu" else "GPU"
            warnings.warn(f"This {kind} lacks bfloat16: full precision is faster.", stacklevel=2)
        self.features = data.features.detach().to(device, torch.bfloat16 if low else dtype)
        self.labels = data.labels.to(device, dtype if heads[0].classes == 2 else torch.long)
        # Runs with one seed and one set, as in a tuning grid, draw the same rows and share a copy.
        copies = 1 if len({each.seed for each in self.runs}) == len(set(sets)) == 1 else len(heads)
        self.batch = self.features.new_empty(copies * run.batch_size, self.features.shape[1])
        self.batch_labels = self.labels.new_empty(len(heads) * run.batch_size)
        self.targets = self.batch_labels.view(len(heads), 1, -1)
        self.minus_ones = self.rates.new_full(self.targets.shape, -1)

        layers = zip(*(head.parameters() for head in heads), strict=True)
        stacked = [torch.stack(layer).detach().to(device) for layer in layers]
        self.weights, biases = stacked[: run.depth + 1], stacked[run.depth + 1 :]
        # The biases of all layers lie end to end, so that they are updated together.
        self.bias = torch.cat(biases, dim=1)[..., None]
        self.bias_gradient, self.bias_velocity = (torch.zeros_like(self.bias) for _ in range(2))
        self.biases = list(self.bias.split_with_sizes([x.shape[1] for x in biases], dim=1))
        gradients = self.bias_gradient.split_with_sizes([x.shape[1] for x in biases], dim=1)
        x = self.batch.view(copies, run.batch_size, -1).expand(len(heads), -1, -1).mT
        self.layers: list[_Layer] = []
        for weight, gain, bias, gradient in zip_longest(
            self.weights, heads[0].gains, self.biases, gradients
        ):
            self.layers.append(_Layer(weight, gain, x, bias, gradient))
            x = self.layers[-1].z
        self.passed_back = torch.empty_like(self.layers[0].z)
        velocities = [layer.velocity for layer in self.layers]
        self.state = [*self.weights, *velocities, self.bias, self.bias_velocity]  # outlives a step
        self.limits = _RUNAWAY * self._sizes().clamp(min=1)

    def step(self, rows: Tensor, rates: Tensor) -> None:
        """One step of each run, on its own part of the (R * B,) rows and at its (R, 1, 1) rate."""
        run, (*hidden, last) = self.runs[0], self.layers
        activate, chain, constants = _ACTIVATIONS[run.activation]
        torch.index_select(self.features, 0, rows[: self.batch.shape[0]], out=self.batch)
        torch.index_select(self.labels, 0, rows, out=self.batch_labels)
        for layer in hidden:
            activate(layer.forward())

        # The gradient of the mean cross entropy at the outputs: probability minus label.
        error = last.forward()
        if error.shape[1] == 1:
            error.sigmoid_().sub_(self.targets)
        else:
            torch.scatter_add(error.softmax(1), 1, self.targets, self.minus_ones, out=error)
        error /= run.batch_size

        for layer in reversed(self.layers):
            layer.accumulate(run.momentum)
            if layer is not hidden[0]:
                chain(layer.pass_back(self.passed_back), layer.x, *constants, grad_input=layer.x)
            layer.velocity.addcmul_(layer.weight, self.decays)
            layer.weight.addcmul_(layer.velocity, rates, value=-1)
        drift = self.bias_velocity
        torch.add(self.bias_gradient, drift, alpha=run.momentum, out=drift)
        self.bias.addcmul_(drift, rates, value=-1)

    def record(self, step: int) -> Tensor:
        """The (R, depth) effective ranks, on the CPU, unless a run has diverged."""
        for run, healthy in zip(self.runs, (self._sizes() < self.limits).tolist(), strict=True):
            if not healthy:
                raise ValueError(
                    f"Training diverged by step {step} at rate {run.rate:g} (seed {run.seed}). "
                    "Lower the rate, or scale the features down."
                )
        return torch.stack([effective_ranks(weight) for weight in self.weights[:-1]], dim=1)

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
