"""Read and check a chapter's parameters, which papermill may hand over as strings."""

import ast
import contextlib
from collections.abc import Callable
from typing import Any

from ldsb_lib._support import checks, devices
from ldsb_lib.data.tasks import DATASETS, DEFAULT_BACKBONE
from ldsb_lib.report.budgets import BUDGETS
from ldsb_lib.runs import Run

Rule = Callable[[str, Any], Any]
"""Takes a parameter's name and value. Returns the value to use, or raises with the choices."""


def read(values: dict[str, Any], rules: dict[str, Rule]) -> dict[str, Any]:
    """The checked values. A name that papermill injected but `values` lacks is an error."""
    if unknown := [name for name in _injected() if name not in values]:
        raise ValueError(
            f"This chapter has no parameter {', '.join(unknown)}. "
            f"Its parameters are {', '.join(values)}."
        )
    return {name: (RULES | rules)[name](name, value) for name, value in values.items()}


def is_run_by_papermill() -> bool:
    """Whether papermill gave this notebook parameters, so that nobody is watching its cells."""
    return bool(_injected())


def whole(low: int = 1, high: float = float("inf")) -> Rule:
    """The rule for a whole number in a range."""

    def rule(name: str, value: Any) -> int:
        value = _number(value)
        exact = isinstance(value, float) and value.is_integer()  # as in 2e4
        return checks.integer(name, int(value) if exact else value, low, high)

    return rule


def real(low: float = 0, high: float = float("inf"), *, above: bool = False) -> Rule:
    """The rule for a number in a range."""
    return lambda name, value: checks.number(name, _number(value), low, high, above=above)


def listed(rule: Rule) -> Rule:
    """The rule for a list of distinct values, given as `[a, b]`, `a,b` or a single `a`."""

    def each(name: str, value: Any) -> list[Any]:
        if isinstance(value, str):
            value = [item.strip("'\"") for item in value.strip(" []()").replace(",", " ").split()]
        items = value if isinstance(value, list | tuple | range) else [value]
        checked = [rule(f"Each of {name}", item) for item in items]
        if not checked or len(set(checked)) < len(checked):
            raise ValueError(f"{name} must list one value or more, none twice, not {value!r}.")
        return checked

    return each


def one_of(*choices: str) -> Rule:
    """The rule for one of a few names, in any case."""
    return lambda name, value: checks.choice(name, str(value).lower(), choices)


def optional(rule: Rule) -> Rule:
    """The same rule, or None."""
    return lambda name, value: None if value is None else rule(name, value)


def text(name: str, value: Any) -> str | None:
    """The rule for a name or a path, or None. papermill turns a name like 2024 into a number."""
    if isinstance(value, list | dict):
        raise TypeError(f"{name} must be one name or path, not {value!r}.")
    return None if value is None else str(value)


def _flag(name: str, value: Any) -> bool:
    words = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
    return words[checks.choice(name, str(value).lower(), words)]


def _backbone(name: str, value: Any) -> str | None:
    if not value:
        raise ValueError(f"{name} must be a name or path, such as {DEFAULT_BACKBONE}.")
    return text(name, value)


def _device(name: str, value: Any) -> str | None:
    if value is not None:
        devices.choose(value)
    return text(name, value)


def _number(value: Any) -> Any:
    if isinstance(value, str):
        for kind in (int, float):
            with contextlib.suppress(ValueError):
                return kind(value)
    return value


def _injected() -> list[str]:
    """The names in the cell that papermill inserts, which it heads with "# Parameters"."""
    from IPython.core.getipython import get_ipython  # noqa: PLC0415

    shell = get_ipython()
    cells = (
        [cell for cell in shell.user_ns["In"] if cell.startswith("# Parameters\n")] if shell else []
    )
    nodes = ast.walk(ast.parse(cells[-1])) if cells else []
    return [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


RULES: dict[str, Rule] = {
    "backbone": _backbone,
    "budget": one_of(*BUDGETS),
    "d": whole(2),
    "datasets": listed(one_of(*DATASETS)),
    "device": _device,
    "gamma": real(above=True),
    "precision": lambda name, value: Run(precision=value).precision,
    "recompute": _flag,
    "seed": whole(0, 2**32),
    "seeds": listed(whole(0, 2**32)),
    "steps": whole(),
}
