"""Claims, and the verdicts that their rules compute."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ldsb_lib.report.text import Text, named


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One statement of a study, set against what we measured."""

    source: str  # the table, figure or theorem
    statement: str
    published: str
    ours: str
    rule: str  # in words, what `holds` tests
    holds: Mapping[str, bool] | pd.Series  # the rule's outcome in each case, by the case's name
    evidence: str  # the heading of the chapter's section that shows it
    untested: str = "none of the cases that it is about was run"  # the reason, if `holds` is empty

    @property
    def verdict(self) -> str:
        """Reproduced if the rule holds in every case, partly if in some, and so on."""
        outcomes = [bool(outcome) for _, outcome in self.holds.items()]
        if not outcomes:
            return "not tested"
        return "reproduced" if all(outcomes) else "partly" if any(outcomes) else "not reproduced"

    def record(self) -> dict[str, str]:
        """What the chapter prints and the ledger gathers."""
        failures = "; ".join(named(case) for case, outcome in self.holds.items() if not outcome)
        details = {"partly": f" (fails for {failures})", "not tested": f" ({self.untested})"}
        words = {name: value for name, value in vars(self).items() if isinstance(value, str)}
        del words["untested"]
        outcome = {"verdict": self.verdict, "detail": details.get(self.verdict, "")}
        return words | outcome | {"ours": self.ours or "nothing"}


@dataclass(frozen=True, repr=False)
class _Claims(Text):
    records: list[dict[str, str]]

    def _repr_markdown_(self) -> Any:
        return self.markdown, {"claims": self.records}  # the notebook keeps it as metadata


def claims(*items: Claim) -> Text:
    """A chapter's closing list, which the ledger also reads."""
    records = [item.record() for item in items]
    form = (
        "**{source}.** {statement}\n\n- Verdict: **{verdict}**{detail}\n"
        "- Published: {published}\n- Ours: {ours}\n- Rule: {rule}"
    )
    return _Claims("\n\n".join(map(form.format_map, records)), records)
