import mutants
import pytest


@pytest.mark.parametrize(("module", "tests"), mutants.MUTANTS)
def test_each_mutant_still_changes_one_place_and_compiles(module, tests):
    source = (mutants.ROOT / "ldsb_lib" / f"{module}.py").read_text(encoding="utf-8")
    assert all((mutants.ROOT / "tests" / f"test_{name}.py").is_file() for name in tests.split())
    for right, wrong in mutants.MUTANTS[module, tests]:
        assert source.count(right) == 1
        compile(source.replace(right, wrong), module, "exec")
