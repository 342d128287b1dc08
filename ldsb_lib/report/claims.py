"""Claims, and the verdicts that their rules compute."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ldsb_lib.report.text import Text, formatted, named, spread

MIXING_RULE = (
    "for every seed, P⊥-RA is within {gap:.0f} points of the accuracy; P-RA is at most 6 points "
    "above what always answering the commonest class gets; and the accuracy is at least 10 above it"
)


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One statement of a study, set against what we measured."""

    source: str  # the table, figure or theorem
    statement: str
    published: str
    ours: str
    rule: str  # in words, what `holds` tests
    holds: Mapping[str, bool] | pd.Series  # the rule's outcome in each case, by the case's name
    untested: str = "none of the cases that it is about was run"  # the reason, if `holds` is empty

    @property
    def verdict(self) -> str:
        """Reproduced if the rule holds in every case, partly if in some, and so on."""
        outcomes = [bool(outcome) for _, outcome in self.holds.items()]
        if not outcomes:
            return "not tested"
        return "reproduced" if all(outcomes) else "partly" if any(outcomes) else "not reproduced"

    def markdown(self) -> str:
        """The claim, its verdict and the evidence."""
        failures = ", ".join(named(case) for case, outcome in self.holds.items() if not outcome)
        detail = {"partly": f" (fails for {failures})", "not tested": f" ({self.untested})"}
        return (
            f"**{self.source}.** {self.statement}\n\n"
            f"- Verdict: **{self.verdict}**{detail.get(self.verdict, '')}\n"
            f"- Published: {self.published}\n- Ours: {self.ours}\n- Rule: {self.rule}"
        )


def claims(*items: Claim) -> Text:
    """A chapter's closing list."""
    return Text("\n\n".join(item.markdown() for item in items))


def reads_only_p(results: pd.DataFrame, gap: float) -> pd.Series:
    """For each row of mixing measures, the rule that `MIXING_RULE` puts in words."""
    majority = results["majority_accuracy"]
    return (
        (results["accuracy"] - results["perp_randomized_accuracy"] <= gap)
        & (results["p_randomized_accuracy"] <= majority + 0.06)
        & (results["accuracy"] >= majority + 0.1)
    )


def every_seed(results: pd.DataFrame, outcomes: pd.Series) -> pd.Series:
    """For each data set, whether a rule holds in all of its rows."""
    return outcomes.groupby(results["dataset"], sort=False).all()


def by_dataset(results: pd.DataFrame, column: str, style: str = "%") -> str:
    """One column in a line, for a claim: our results with their spread, or the published ones."""
    if "dataset" in results:
        values = {
            name: spread(x, style) for name, x in results.groupby("dataset", sort=False)[column]
        }
    else:
        values = {name: formatted(x, style) for name, x in results[column].items()}
    return "; ".join(f"{named(name)} {value}" for name, value in values.items())
