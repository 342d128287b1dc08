"""Where a sweep's jobs run: in this process, in `LDSB_JOBS` processes, or on a Dask cluster.

With neither `LDSB_JOBS` nor `LDSB_DASK` set, a surrounding `joblib.parallel_config` decides.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ldsb_lib._support import cache, devices


@dataclass(frozen=True)
class Pool:
    """How many jobs run at once, and a function that yields their results as they finish."""

    size: int
    run: Callable[[Sequence[tuple[Any, ...]]], Iterator[Any]]
    is_cluster: bool = False

    def spread(self, device: str) -> list[str]:
        """The devices that a name stands for among these workers. Each takes its `own`."""
        if self.is_cluster:  # with its number, a worker that has no GPU says so
            return ["cuda:0" if device == "cuda" else device]
        if self.size > 1 and devices.choose(device).type == "cuda" and ":" not in str(device):
            return list(devices.working_gpus())
        return [str(devices.choose(device))]


def own(choices: Sequence[str]) -> str:
    """This process's choice, the same for all its jobs. Local workers are numbered in turn."""
    number = multiprocessing.current_process().name.rpartition("-")[2]
    return choices[int(number) % len(choices) if number.isdecimal() else 0]


def device_type(device: str) -> str:
    """What the jobs will run on: "cpu" or "cuda"."""
    return "cuda" if devices.is_remote(device) else devices.choose(device).type


@contextmanager
def pool(function: Callable[..., Any], shared: object) -> Iterator[Pool]:
    """Workers that compute `function(shared, *job)` for each job.

    Local processes map the NumPy arrays in `shared` from one file. Anything else in it is pickled
    for each job, and so should be small.
    """
    import joblib  # noqa: PLC0415

    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    dask = os.environ.get("LDSB_DASK") or client
    if dask and not cache.is_bypassed():  # a miniature always runs here
        from ldsb_lib._support import cluster  # noqa: PLC0415

        with cluster.sharing(dask, function, shared) as (threads, run):
            yield Pool(threads, run, is_cluster=True)
    else:
        size = 1 if cache.is_bypassed() else joblib.effective_n_jobs(_processes())
        parallel = joblib.Parallel(
            size, return_as="generator_unordered", batch_size=1, max_nbytes="16K", mmap_mode="c"
        )
        task = joblib.delayed(function)
        yield Pool(size, lambda jobs: parallel(task(shared, *job) for job in jobs))


def _processes() -> int | None:
    setting = os.environ.get("LDSB_JOBS")
    if setting and not (setting.isdecimal() and int(setting) > 0):
        raise ValueError(f"LDSB_JOBS must be a number of processes, such as 4, not {setting!r}.")
    return int(setting) if setting else None
