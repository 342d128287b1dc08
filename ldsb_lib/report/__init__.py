"""What the chapters use to check parameters and to show results. Needs the `book` extra."""

from ldsb_lib.report.chapter import Chapter
from ldsb_lib.report.claims import MIXING_RULE, Claim, by_dataset, claims, every_seed, reads_only_p
from ldsb_lib.report.figures import plot, regions
from ldsb_lib.report.tables import grid, published, table
from ldsb_lib.report.text import Text, formatted, glue, named, spread
from ldsb_lib.report.tuning import tuned, winners

__all__ = [
    "MIXING_RULE",
    "Chapter",
    "Claim",
    "Text",
    "by_dataset",
    "claims",
    "every_seed",
    "formatted",
    "glue",
    "grid",
    "named",
    "plot",
    "published",
    "reads_only_p",
    "regions",
    "spread",
    "table",
    "tuned",
    "winners",
]
