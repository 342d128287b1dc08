"""Where a sweep's stacks run: in this process, in `LDSB_JOBS` processes, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from ldsb_lib import cache, checks

Result = TypeVar("Result")


def scheduler() -> str | None:
    """The address of the Dask scheduler in `LDSB_DASK`, if there is one."""
    return None if cache.is_bypassed() else os.environ.get("LDSB_DASK") or None


def device_type(device: str) -> str:
    """Either "cpu" or "cuda". A cluster's workers may have GPUs that this machine lacks."""
    return "cuda" if scheduler() and device == "cuda" else checks.as_device(device).type


@dataclass(frozen=True)
class Pool:
    """Workers that joblib has been set up to use."""

    size: int

    def map(
        self, function: Callable[..., Result], shared: object, jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """Yield `function(shared, *job)` for each job, as they finish."""
        import joblib  # noqa: PLC0415

        parallel = joblib.Parallel(self.size, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(function)(shared, *job) for job in jobs)


@contextmanager
def pool() -> Iterator[Pool]:
    """The workers that the environment asks for."""
    yield Pool(1 if cache.is_bypassed() else int(os.environ.get("LDSB_JOBS") or 1))
