"""What the chapters use to check parameters and to show results. Needs the `book` extra."""

from ldsb_lib.report.chapter import Chapter
from ldsb_lib.report.claims import Claim, by_dataset, claims
from ldsb_lib.report.figures import plot
from ldsb_lib.report.tables import grid, published, table
from ldsb_lib.report.text import Text, formatted, glue, spread

__all__ = [
    "Chapter",
    "Claim",
    "Text",
    "by_dataset",
    "claims",
    "formatted",
    "glue",
    "grid",
    "plot",
    "published",
    "spread",
    "table",
]
