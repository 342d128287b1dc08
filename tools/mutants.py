"""Break the code on purpose, one place at a time, and see that something notices.

A broken formula must fail a unit test. A break in a study's subject must change its miniature.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# For each module and the test files that should guard it: pairs of right and wrong code.
MUTANTS = {
    ("theory/rich", "theory_rich"): [
        ("2 * gamma / rho", "gamma / rho"),
        ("CRITICAL = 11**-0.5", "CRITICAL = 10**-0.5"),
        ("p = c / (c + half)", "p = half / (c + half)"),
    ],
    ("theory/lazy", "theory_lazy"): [
        ("(2 * u * (np.pi", "(u * (np.pi"),
        ("u = (dot + 1) / norms", "u = dot / norms"),
        ("among * own - between**2", "among * own + between**2"),
        ("math.sqrt(2 * math.pi - 1)", "math.sqrt(2 * math.pi)"),
    ],
    ("theory/networks", "theory_lazy theory_rich"): [("(x @ x.T + 1)", "(x @ x.T)")],
    ("training", "training"): [
        ("error /= run.batch_size", "error /= run.batch_size + 1"),
        ("addcmul_(layer.weight, self.decays)", "addcmul_(layer.weight, 2 * self.decays)"),
        ("self.z if self.gain == 1 else self.gain * self.z", "self.z"),
        ("self.weight_t, self.z, beta=0, alpha=self.gain", "self.weight_t, self.z, beta=0"),
        ("drift, alpha=run.momentum", "drift, alpha=0"),
        ("block += stack.first_rows[:, None]", "block += 0"),
        ("1 / labels.bincount().double()[labels]", "labels.bincount().double()[labels]"),
    ],
    ("runs", "training"): [("self.steps // 40", "self.steps // 20")],
    ("heads", "training"): [
        ("[run.width**-0.5]", "[run.width**-1.0]"),
        ("drawn * 2**0.5", "drawn"),
        ("generator=generator) / inputs**0.5", "generator=generator) / units**0.5"),
    ],
    ("metrics", "metrics"): [
        (".flip(-1).clamp(min=0)", ".flip(-1).clamp(min=0).sqrt()"),
        ("fewest = min(", "fewest = max("),
        ("x - x.mean(1, keepdim=True) for x", "x for x"),
        ("dim=-1) / 2 if", "dim=-1) if"),
    ],
    ("mixing", "metrics"): [
        ("self.partners.argsort(1)", "self.partners"),
        ("moved / self.logits.norm(dim=1)", "moved / mixed.norm(dim=2)"),
        ("float(change.median())", "float(change.mean())"),
    ],
    ("subspace", "metrics"): [("data.features - data.features.mean(0)", "data.features")],
    ("subspace_search", "metrics orthop"): [("loss - uniformity *", "loss + uniformity *")],
    ("geometry", "orthop metrics"): [("x.square().mean().sqrt()", "x.square().mean()")],
    ("data/dataset", "metrics"): [
        ("shares[self.groups] / sizes[self.groups]", "shares[self.groups]")
    ],
    ("data/synthetic", "slabs metrics"): [
        ("(gamma + u[:, 0].abs())", "(gamma / 2 + u[:, 0].abs())"),
        ("(2 + 2 * _MARGIN) / slabs", "2 / slabs"),
        ("chance < noise", "chance < noise / 2"),
        ("direction=rotation[0]", "direction=rotation[:, 0]"),
    ],
    ("cues", "audit_finding"): [("HARM = 0.1", "HARM = 0.9")],
    ("report/intervals", "claims"): [("stats.t.ppf(0.975", "stats.t.ppf(0.95")],
    ("data/tasks", "images"): [("train.take(~held_out)", "train")],
}


# Most of a short test run is these imports, so each run is forked from a process that has them.
_PRELOADED = ["matplotlib.pyplot", "pandas", "scipy.stats", "sklearn.linear_model", "torch"]

Outcome = tuple[bool, str]  # whether a break was noticed, and what it was


class _Failures(list[str]):
    """A pytest plugin that lists the tests that fail."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.append(report.nodeid)


def _run_tests(copy: Path, tests: list[str]) -> list[str]:
    os.chdir(copy)
    os.environ |= {"PYTHONPATH": str(copy), "PYTHONDONTWRITEBYTECODE": "1"}
    sys.path.insert(0, str(copy))
    sys.dont_write_bytecode = True
    with contextlib.redirect_stdout(io.StringIO()) as said:
        status = pytest.main(["-x", "--failed-first", *tests], plugins=[failures := _Failures()])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise RuntimeError(f"pytest could not run the tests:\n{said.getvalue()}")
    return list(failures)


def first_failure(copy: Path, tests: list[str]) -> list[str]:
    """The first of the tests to fail on a copy of the library, if any does."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with ProcessPoolExecutor(1, context) as fresh:
        return fresh.submit(_run_tests, copy, tests).result()


def break_formulas(modules: set[str]) -> Iterator[Outcome]:
    """Try the modules' mutants in a copy of the library."""
    with tempfile.TemporaryDirectory() as scratch:
        copy, skip, catchers = Path(scratch), shutil.ignore_patterns("__pycache__"), set()
        for name in ("ldsb_lib", "tests"):
            shutil.copytree(ROOT / name, copy / name, ignore=skip)
        shutil.copy(ROOT / "pyproject.toml", copy)
        for (module, tests), pairs in MUTANTS.items():
            path = copy / "ldsb_lib" / f"{module}.py"
            source = path.read_text(encoding="utf-8")
            for right, wrong in pairs if module in modules else []:
                path.write_text(source.replace(right, wrong), encoding="utf-8")
                failed = first_failure(copy, [f"tests/test_{name}.py" for name in tests.split()])
                catchers.update(failed)
                yield bool(failed), f"{module}: {wrong}"
            path.write_text(source, encoding="utf-8")
        if catchers and (failed := first_failure(copy, sorted(catchers))):
            sys.exit(f"{failed[0]} fails with nothing broken, so its failures prove nothing.")


def main() -> None:
    """Break what the command line names, or everything."""
    # Not at the top, or each test run would import this library before it reached the copy.
    import miniatures  # noqa: PLC0415
    from study_breaks import BREAKS  # noqa: PLC0415

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="such as theory/rich, orthop or orthop.noise")
    modules, chapters = {module for module, _ in MUTANTS}, set(map(miniatures.chapter_of, BREAKS))
    names = set(parser.parse_args().names) or modules | chapters
    if unknown := names - modules - chapters - BREAKS.keys():
        parser.error(f"no module, chapter or table with mutants is called {', '.join(unknown)}")
    breaks = {x: BREAKS[x] for x in BREAKS if names & {x, miniatures.chapter_of(x)}}
    counts, survivors = [], 0
    for kind, outcomes in {
        "breaks in studies": miniatures.break_studies(breaks),
        "broken formulas": break_formulas(names & modules),
    }.items():
        caught = []
        for is_caught, what in outcomes:
            caught.append(is_caught)
            print("caught  " if is_caught else "SURVIVED", what, flush=True)
        counts.append(f"{sum(caught)} of {len(caught)} {kind}")
        survivors += caught.count(False)
    print(f"Caught {' and '.join(counts)}.")
    sys.exit(f"{survivors} survived." if survivors else 0)


if __name__ == "__main__":
    main()
