"""`make mutants` takes minutes. These keep its lists true, and show that it can fail."""

import miniatures
import mutants
import pytest
from miniatures import Break
from study_breaks import BREAKS

TABLE = "rich_empirics.spectra"


@pytest.mark.parametrize(("module", "tests"), mutants.MUTANTS)
def test_each_mutant_still_changes_one_place_and_compiles(module, tests):
    source = (mutants.ROOT / "ldsb_lib" / f"{module}.py").read_text(encoding="utf-8")
    assert all((mutants.ROOT / "tests" / f"test_{name}.py").is_file() for name in tests.split())
    for right, wrong in mutants.MUTANTS[module, tests]:
        assert source.count(right) == 1
        compile(source.replace(right, wrong), module, "exec")


def test_every_stored_table_has_a_break():
    assert sorted(table for table, faults in BREAKS.items() if faults) == miniatures.tables()


@pytest.mark.parametrize("table", BREAKS)
def test_each_break_still_changes_one_place_and_compiles(table):
    chapter = miniatures.chapter_of(table)
    for fault in BREAKS[table]:
        assert fault.code(chapter) != fault._replace(wrong=fault.right).code(chapter)


def test_a_break_is_noticed_and_then_undone_and_a_harmless_edit_survives():
    faults = [
        Break("of the library", "metrics:_shares", ".clamp(min=0)", ".sqrt()"),
        Break("harmless", "metrics:_shares", ".clamp(min=0)", ".relu()"),
        Break("of the chapter", "spectra", "head.weights[0]", "head.weights[0][1:]"),
        Break("not reached", "metrics:mistake_diversity", "min(", "max("),
    ]
    outcomes = miniatures.break_studies({TABLE: faults})
    assert [is_caught for is_caught, _ in outcomes] == [True, False, True, False]


def test_a_break_that_crashes_is_not_caught():
    with pytest.raises(IndexError):
        list(miniatures.break_studies({TABLE: [Break("", "spectra", "weights[0]", "weights[9]")]}))


def test_a_miniature_that_already_differs_proves_nothing(monkeypatch):
    monkeypatch.setattr("ldsb_lib.spectrum", lambda matrix: [1.0])
    with pytest.raises(ValueError, match="differs with nothing broken"):
        list(miniatures.break_studies({TABLE: BREAKS[TABLE]}))
