"""Checks for what callers pass in. Each error names the bad value and what is allowed."""

import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

ArrayLike = Any
"""A NumPy array, a tensor, a pandas object or nested lists."""


def as_array(values: ArrayLike) -> np.ndarray:
    """`values` as a dense NumPy array, wherever a tensor lives."""
    values = _dense(values)
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return np.asarray(values)


def _dense(values: ArrayLike) -> ArrayLike:
    if isinstance(values, Tensor):
        return values.to_dense()
    return values.toarray() if hasattr(type(values), "toarray") else values  # SciPy's sparse kinds


def as_matrix(values: ArrayLike, name: str = "features") -> Tensor:
    """A finite (n, d) tensor: float64 if it came as float64, else float32."""
    values = _dense(values)
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values)
            if array.dtype.kind in "cmM":
                raise TypeError(f"found {array.dtype}")
            wanted = np.float64 if array.dtype == np.float64 else np.float32
            values = torch.from_numpy(np.require(array, wanted, ["C", "W"]))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must be rows of real numbers, all of one length ({error})."
            ) from error
    if values.is_complex():
        raise TypeError(f"{name} must be real numbers, not complex ones.")
    if values.ndim > 2 and values.shape[1:].numel() in values.shape[1:]:
        values = values.flatten(1)  # each row kept a batch axis, or a pooled picture's axes
    if values.ndim != 2 or 0 in values.shape:
        raise ValueError(f"{name} must have the shape (rows, columns), not {tuple(values.shape)}.")
    matrix: Tensor = values.detach() if values.dtype == torch.float64 else values.detach().float()
    if not all(bound.isfinite() for bound in matrix.aminmax()):
        row, column = (~matrix.isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"{name} holds {matrix[row, column].item()} at row {row}, column {column} (counting "
            "from 0). Fill in or remove what is missing or infinite."
        )
    return matrix


def as_vector(values: ArrayLike, name: str, rows: int | None = None) -> np.ndarray:
    """One label of any type for each row, with none missing."""
    vector = as_array(values)
    if vector.shape[1:] == (1,):  # a table of one column
        vector = vector[:, 0]
    if vector.ndim != 1 or rows not in (None, len(vector)):
        raise ValueError(
            f"{name} must hold one value a row, with the shape ({rows or 'n'},), "
            f"not {vector.shape}."
        )
    is_list = isinstance(values, list | tuple)  # NumPy would turn a nan among text into "nan"
    if is_list or vector.dtype.kind in "fO":
        for row, value in enumerate(np.array(values, object).ravel() if is_list else vector):
            if value is None or str(value) == "<NA>" or value != value:
                raise ValueError(f"{name} has no value at row {row}. Fill it in or drop the row.")
    return vector


def label_key(label: object) -> float | str:
    """What one label's spellings share: 1, "+1" and 1.0; True and "TRUE"; "a " and "a"."""
    text = unicodedata.normalize("NFC", str(label)).strip()
    if re.fullmatch(r"[-+−]?\d{1,15}([.,]\d+)?", text):
        return float(text.replace("−", "-").replace(",", "."))
    return {"true": 1.0, "false": 0.0}.get(text.lower(), text)


def as_indices(values: ArrayLike, name: str, rows: int) -> Tensor:
    """(n,) whole numbers from 0, on the CPU."""
    vector = as_vector(values, name, rows)
    advice = f"np.unique({name}, return_inverse=True)[1] numbers them in sorted order."
    if vector.dtype.kind not in "biu":
        raise TypeError(f"{name} must be whole numbers from 0, not {vector.dtype}. {advice}")
    if (vector < 0).any():
        raise ValueError(f"{name} must be whole numbers from 0, but hold {vector.min()}. {advice}")
    return torch.from_numpy(vector.astype("int64"))


def as_classes(labels: ArrayLike, rows: int, name: str = "labels") -> tuple[Tensor, np.ndarray]:
    """The (n,) class indices of labels of any type, and the sorted classes that they index."""
    try:
        classes, indices = np.unique(as_vector(labels, name, rows), return_inverse=True)
    except TypeError as error:
        raise TypeError(f"{name} mixes text and numbers. Make them all one type.") from error
    if len(classes) < 2:
        raise ValueError(f"{name} are all {classes.tolist()[0]!r}; two kinds or more are needed.")
    return torch.from_numpy(indices), classes


def integer(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    """`value`, if it is a whole number from `low` to `high`."""
    allowed = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number {allowed}, not {value!r}.")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}.")
    return int(value)


def number(
    name: str, value: object, low: float = 0, high: float = math.inf, *, above: bool = False
) -> float:
    """`value`, if it is a finite number from `low` (or strictly `above` it) to `high`."""
    allowed = f"above {low}" if above else f"of at least {low}"
    allowed += f" and at most {high}" if high < math.inf else ""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number {allowed}, not {value!r}.")
    real = float(value)
    if not math.isfinite(real) or not low <= real <= high or (above and real == low):
        raise ValueError(f"{name} must be a finite number {allowed}, not {value!r}.")
    return real


def choice(name: str, value: object, choices: Collection[str]) -> str:
    """`value`, if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def seeds(values: object, settings: Collection[str]) -> list[int]:
    """One seed or more, as a list. A lone `seed` among the other `settings` is a slip."""
    if "seed" in settings:
        raise TypeError("This trains one network for each of several seeds. Write seeds=[...].")
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"seeds must be a list of whole numbers, such as [0, 1], not {values!r}.")
    listed = values.tolist() if isinstance(values, Tensor) else list(values)
    if not listed:
        raise ValueError("seeds is empty. Give at least one, such as [0].")
    return [integer("Each seed", seed, 0) for seed in listed]
