"""Rerun a stored study's miniature with one function broken, in this process."""

import ast
import contextlib
import importlib
import inspect
import io
import itertools
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from ldsb_lib.report import studies
from ldsb_lib.report.chapter import Chapter, as_table

ROOT = Path(__file__).resolve().parents[1]


class Break(NamedTuple):
    """Right and wrong code in one function, as `ast.unparse` writes it: with single quotes."""

    what: str  #: the fault, in words
    where: str  #: a function of the chapter; or of the library, as in "subspace:Subspace.top"
    right: str
    wrong: str

    def code(self, chapter: str) -> types.CodeType:
        """The broken function, compiled."""
        module, _, name = self.where.rpartition(":")
        path = ROOT / "ldsb_lib" / f"{module}.py" if module else source_of(chapter)
        node: Any = ast.parse(path.read_text(encoding="utf-8"))
        for part in name.split("."):
            named = [x for x in node.body if getattr(x, "name", None) == part]
            if len(named) != 1:
                raise LookupError(f"{path.name} must define {name} once, for {self.what!r}.")
            (node,) = named
        if (count := (text := ast.unparse(node)).count(self.right)) != 1:
            raise LookupError(f"{self.right!r} must be in {self.where} once, not {count} times.")
        outer = compile(text.replace(self.right, self.wrong), path, "exec")
        return next(x for x in outer.co_consts if getattr(x, "co_name", None) == node.name)


class Miniatures:
    """The miniatures of one chapter, by the names of their tables."""

    def __init__(self, chapter: str) -> None:
        """Run the chapter as far as its last study, on the stored tables and showing nothing."""
        self.chapter = chapter
        self.names: dict[str, Any] = {}  # the chapter's variables
        self.experiments: dict[str, studies.Experiment] = {}

        def keep(owner: Chapter, title: str, _settings: Any, _full: Any, small: Any) -> Any:
            self.experiments[name := f"{owner.name}.{title}"] = small
            return as_table(_stored(name))

        path, wanted = source_of(chapter), {x for x in tables() if chapter_of(x) == chapter}
        with mock.patch.object(Chapter, "_table", keep), _quiet():
            for statement in ast.parse(path.read_text(encoding="utf-8")).body:
                if wanted - self.experiments.keys() and not _only_shows(statement):
                    exec(compile(ast.Module([statement], []), path, "exec"), self.names)

    def agrees(self, table: str) -> bool:
        """Whether the code, as it is now, gives the stored miniature."""
        for value in self.names.values():  # or a chapter's memory would hide the break
            if hasattr(value, "cache_clear"):
                value.cache_clear()
        with _quiet():
            return _stored(table).agrees_with(studies.run_miniature(self.experiments[table]))

    def notices(self, table: str, fault: Break) -> bool:
        """Whether the miniature changes. If the broken code raises, so does this."""
        module, _, name = fault.where.rpartition(":")
        library = f"ldsb_lib.{module.replace('/', '.')}"
        function: Any = vars(importlib.import_module(library)) if module else self.names
        first, *others = name.split(".")
        function = function[first]
        for part in others:
            function = vars(function)[part]
        # Changing the code inside the function reaches every module that has imported it.
        function = inspect.unwrap(function)
        sound, function.__code__ = function.__code__, fault.code(self.chapter)
        try:
            return not self.agrees(table)
        finally:
            function.__code__ = sound


def break_studies(breaks: dict[str, list[Break]]) -> Iterator[tuple[bool, str]]:
    """Whether each table's miniature notices each of its breaks, with the break in words."""
    for chapter, group in itertools.groupby(sorted(breaks), chapter_of):
        miniatures = Miniatures(chapter)
        for table in group:
            if not miniatures.agrees(table):
                raise ValueError(
                    f"The miniature of {table} differs with nothing broken, so it can prove "
                    f"nothing. Remake the table with `make reproduce CHAPTERS={chapter}`."
                )
            for fault in breaks[table]:
                yield miniatures.notices(table, fault), f"{table}: {fault.what}"


def chapter_of(table: str) -> str:
    """The chapter that a table belongs to."""
    return table.partition(".")[0]


def tables() -> list[str]:
    """The names of the stored tables."""
    return sorted(path.stem for path in (ROOT / "notebooks" / "results").glob("*.json"))


def source_of(chapter: str) -> Path:
    """A chapter's source file."""
    return ROOT / "notebooks" / f"{chapter}.py"


def _stored(table: str) -> studies.Study:
    if (study := studies.stored(table)) is None:
        raise FileNotFoundError(f"No stored table {table}: make it with `make reproduce`.")
    return study


def _only_shows(statement: ast.stmt) -> bool:
    """Whether it is a bare call that displays something, which is where the drawing is."""
    shows = "report.", "explorer("
    return isinstance(statement, ast.Expr) and ast.unparse(statement).startswith(shows)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),  # progress bars
        warnings.catch_warnings(action="ignore"),
    ):
        yield
