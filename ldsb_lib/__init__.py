"""Measure low-dimensional simplicity bias: which few directions of its input a network reads."""

from ldsb_lib.data.dataset import Dataset, Task
from ldsb_lib.data.synthetic import make_ifm
from ldsb_lib.data.tasks import load_task
from ldsb_lib.heads import Head
from ldsb_lib.metrics import (
    accuracy,
    effective_rank,
    logit_correlation,
    mistake_diversity,
    spectrum,
    worst_group_accuracy,
)
from ldsb_lib.mixing import mixing_test
from ldsb_lib.runs import Run
from ldsb_lib.subspace import Subspace
from ldsb_lib.sweeps import sweep, train_heads

__all__ = [
    "Dataset",
    "Head",
    "Run",
    "Subspace",
    "Task",
    "accuracy",
    "effective_rank",
    "load_task",
    "logit_correlation",
    "make_ifm",
    "mistake_diversity",
    "mixing_test",
    "spectrum",
    "sweep",
    "train_heads",
    "worst_group_accuracy",
]
