"""What an audit found: as numbers, as sentences and as files."""

import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ldsb_lib._support.cache import replace_file
from ldsb_lib._support.jsonable import plain
from ldsb_lib.auditing import page, wording
from ldsb_lib.auditing.estimate import Estimate

FORMAT = 2
_FINDING = {"finding", "evidence", "exceptions", "suspects", "examples"}  # format 1 lacks these


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit:
    """What `audit` found. In `measures`, `controls` and `changes`, each class counts equally."""

    #: shortcut, single-column, none-found or too-few-rows; None in a file of format 1
    finding: str | None = None
    #: positions, among the rows given, where the cue goes against the label
    exceptions: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    #: the columns that mark the cue, the most suspect first; for embedded sentences, the words
    suspects: list[str] = field(default_factory=list)
    evidence: dict[str, Any] = field(default_factory=dict)  #: the accuracies behind the finding
    examples: list[dict[str, Any]] = field(default_factory=list)  #: exceptions and typical rows
    verdict: str  #: uninformative, not-low-dimensional, no-alternative or simplicity-bias
    basis: np.ndarray  #: (d, rank), orthonormal, in the user's coordinates
    setting: dict[str, Any]  #: sizes, the seed, the thresholds, and how P was found
    measures: dict[str, Estimate]
    controls: dict[str, Estimate] = field(default_factory=dict)
    changes: dict[int, Estimate] = field(default_factory=dict)  #: P⊥-PC at each rank tried
    #: between the model and the head on P⊥
    mistake_diversity: float | None = field(default_factory=lambda: None)
    directions: list[dict[str, Any]] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __getattr__(self, name: str) -> Any:
        """Reached only for what is missing, as the verdict's fields are in a `deferred` audit."""
        if name in self.__dataclass_fields__ and (judge := vars(self).get("_judge")):
            vars(self).update(vars(judge()))
            vars(self).pop("_judge", None)  # another thread may have been here too
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Audit(**state)))  # a pickle from before the finding gets defaults

    @property
    def rank(self) -> int:
        """The smallest sufficient rank; if none sufficed, the largest tried; 0 if uninformative."""
        return self.basis.shape[1]

    def sentences(self) -> list[str]:
        """The finding and then the verdict, with their evidence, in plain words."""
        return wording.finding(self) + wording.verdict(self)

    def __repr__(self) -> str:
        lines = [f"Finding: {self.finding}.", *wording.finding(self), ""] if self.finding else []
        lines += [f"Verdict: {self.verdict}.", *wording.verdict(self)]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join(textwrap.fill(line, 96, subsequent_indent="  ") for line in lines)

    def _repr_html_(self) -> str:
        return page.render(self, whole_page=False)

    def save(self, path: str | Path) -> None:
        """Write one self-contained .html page, or a .json file that `Audit.load` reads."""
        path = Path(path).expanduser()
        if path.suffix.lower() in (".html", ".htm"):
            content = page.render(self, whole_page=True)
        elif path.suffix.lower() == ".json":
            stored = {"format": FORMAT, "rank": self.rank, **self.__getstate__()}
            content = json.dumps(plain(stored))
        else:
            raise ValueError(f"An audit is saved as .html or .json, not as {path.name!r}.")
        replace_file(path, content.encode(errors="replace"))

    @classmethod
    def load(cls, path: str | Path) -> "Audit":
        """The audit that `save` wrote to a .json file."""
        try:
            stored = json.loads(Path(path).expanduser().read_bytes())
            if (version := stored["format"]) not in (1, FORMAT):
                raise ValueError(f"its format is {version}, and this version reads 1 and {FORMAT}")
            names = cls.__dataclass_fields__.keys() - (_FINDING if version == 1 else set())
            found = {name: stored[name] for name in sorted(names)}
            for name, key in (("measures", str), ("controls", str), ("changes", int)):
                found[name] = {key(k): Estimate(*value) for k, value in found[name].items()}
            found["basis"] = np.array(found["basis"], float)
            found["exceptions"] = np.array(found.get("exceptions", []), int)
            audit = cls(**found)
            # The words and the report read every part, and so find any that is missing.
            audit.sentences()
            audit._repr_html_()
        except (ValueError, LookupError, TypeError, AttributeError, jinja2.UndefinedError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is not an audit that can be read ({cause}).") from error
        return audit


def deferred(found: dict[str, Any], judge: Callable[[], Audit]) -> Audit:
    """An audit that has the finding's fields, and takes the rest from `judge` when one is read."""
    audit = object.__new__(Audit)
    vars(audit).update(found, _judge=judge)
    return audit
