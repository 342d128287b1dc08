"""Train many runs: in stacks, on whatever workers there are, and never the same one twice."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ldsb_lib import training
from ldsb_lib._support import cache, checks, workers
from ldsb_lib._support.progress import progress
from ldsb_lib.data.dataset import Dataset
from ldsb_lib.heads import Head, History
from ldsb_lib.metrics import logits_of
from ldsb_lib.runs import Run

# Hidden weights to a stack. A CPU gains nothing from more, and an interruption loses one stack.
_STACK_WEIGHTS = {"cpu": 1_300_000, "cuda": 200_000_000}
_STACK_RUNS = {"cpu": 16, "cuda": 256}

_MAKERS = "training", "heads", "runs", "metrics", "data.dataset"
_CODE = cache.code(*(f"ldsb_lib.{name}" for name in _MAKERS))  # in every cached head's key

_Job = tuple[Dataset, Run]
_Arrays = tuple[np.ndarray, np.ndarray, torch.dtype]  # features, labels, and the features' dtype


def train_heads(
    features: checks.ArrayLike,
    labels: checks.ArrayLike,
    *,
    regime: str = "rich",
    seeds: Iterable[int] = (0,),
    width: int = 100,
    steps: int = 20_000,
    batch_size: int = 128,
    device: str = "auto",
    **settings: Any,
) -> list[Head]:
    """Train the paper's head on (n, d) features and (n,) labels, once for each seed.

    A head is a torch module on the CPU. It gives (n, classes) logits, one column for each distinct
    label in sorted order, and computes in float64 if the features came as float64. `settings` are
    other fields of `Run`, such as `rate`, `decay` or `depth`. Nothing is cached.
    """
    matrix = checks.as_matrix(features)
    data = Dataset(matrix, checks.as_classes(labels, len(matrix))[0])
    run = Run(regime=regime, width=width, steps=steps, batch_size=batch_size, **settings)
    heads = train(data, run.vary(seed=checks.seeds(seeds, settings)), device=device)
    for head in heads:
        warn_if_constant(head, data)
    return heads


def warn_if_constant(head: Head, data: Dataset) -> None:
    """Large features can kill every ReLU without making the weights diverge."""
    if head.run.steps and len(logits_of(head, data.features).argmax(1).unique()) == 1:
        warnings.warn(
            f"At rate {head.run.rate:g}, the head with seed {head.run.seed} gives every training "
            "row the same class. Standardise the features, lower the rate, or train for longer.",
            stacklevel=3,
        )


def train(data: Dataset, runs: Sequence[Run], *, device: str = "auto") -> list[Head]:
    """One head for each run, in order, with no cache."""
    trained = dict(_train([(data, run) for run in runs], device))
    return [trained[data, run] for run in runs]


def sweep(
    data: Dataset | Sequence[Dataset], runs: Sequence[Run], *, device: str = "auto"
) -> list[Head]:
    """One head for each run, in order. Heads are cached, so an interrupted sweep resumes.

    `data` is one set for all the runs, or a list with a set for each.
    """
    sets = training.one_each(data, runs)
    names = {x: cache.digest(_CODE, x.features, x.labels) for x in set(sets)}
    jobs = list(zip(sets, runs, strict=True))
    keys = {(x, run): cache.digest(names[x], run) for x, run in jobs}
    layouts = {x: training.layout(x) for x in names}
    heads = {
        job: _from_entry(entry, *layouts[job[0]][:2], job[1])
        for job, key in keys.items()
        if (entry := cache.read("heads", key))
    }
    if missing := [job for job in keys if job not in heads]:
        cache.check_writable("heads")  # better to learn it before the training than after
        for job, head in _train(missing, device):
            cache.write("heads", keys[job], {**head.state_dict(), **vars(head.history)})
            heads[job] = head
    for job, head in heads.items():
        cache.note_work(keys[job], float(head.history.seconds), was_cached=job not in missing)
    return [heads[job] for job in jobs]


def _train(jobs: Sequence[_Job], device: str) -> Iterator[tuple[_Job, Head]]:
    kind = workers.device_type(device)
    sets = list(dict.fromkeys(data for data, _ in jobs))
    layouts = {data: training.layout(data) for data in sets}
    alike = defaultdict(list)
    for data, run in dict.fromkeys(jobs):
        alike[layouts[data], run.shape()].append((sets.index(data), run))
    stacks = []
    arrays = [(checks.as_array(x.features), x.labels.numpy(), x.features.dtype) for x in sets]
    with workers.pool(_train_places, arrays) as pool:
        choices = pool.spread(device)
        for ((d, _, _), shape), group in alike.items():
            weights = shape.width * (d + shape.width * (shape.depth - 1))
            share = -(-len(group) // pool.size)
            size = max(1, min(_STACK_WEIGHTS[kind] // weights, _STACK_RUNS[kind], share))
            stacks += [(group[i : i + size], choices) for i in range(0, len(group), size)]
        for stack in progress(pool.run(stacks), "heads", len(stacks)):
            yield from (((sets[place], head.run), head) for place, head in stack)


def _train_places(
    arrays: list[_Arrays], stack: list[tuple[int, Run]], choices: list[str]
) -> list[tuple[int, Head]]:
    """A worker's task. It knows each data set by its place, so that the sets travel only once."""
    places, runs = zip(*stack, strict=True)
    sets = {}
    for place in set(places):
        features, labels, dtype = arrays[place]
        sets[place] = Dataset(torch.from_numpy(features).to(dtype), torch.from_numpy(labels))
    heads = training.train_stack([sets[place] for place in places], runs, workers.own(choices))
    return list(zip(places, heads, strict=True))


def _from_entry(entry: cache.Entry, inputs: int, classes: int, run: Run) -> Head:
    head = Head(inputs, classes, run)
    head.history = History(entry.pop("steps"), entry.pop("effective_rank"), entry.pop("seconds"))
    head.load_state_dict(entry, assign=True)
    return head
