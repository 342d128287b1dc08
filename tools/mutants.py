"""Break one formula at a time, in a copy of the library, and see that the unit tests fail."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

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
    ("cues", "audit"): [("HARM = 0.1", "HARM = 0.9")],
    ("report/intervals", "claims"): [("stats.t.ppf(0.975", "stats.t.ppf(0.95")],
    ("data/tasks", "images"): [("train.take(~held_out)", "train")],
}


def is_caught(copy: Path, tests: str) -> bool:
    """Whether a test fails, as opposed to all passing or pytest itself breaking."""
    files = [f"tests/test_{name}.py" for name in tests.split()]
    command = [sys.executable, "-m", "pytest", "-x", "-q", *files]
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=copy, env=settings, capture_output=True).returncode == 1


def main() -> None:
    """Try the mutants of the modules that the command line names, or of all."""
    chosen = {key: value for key, value in MUTANTS.items() if key[0] in (sys.argv[1:] or key)}
    survivors = 0
    with tempfile.TemporaryDirectory() as scratch:
        copy, skip = Path(scratch), shutil.ignore_patterns("__pycache__")
        for name in ("ldsb_lib", "tests"):
            shutil.copytree(ROOT / name, copy / name, ignore=skip)
        shutil.copy(ROOT / "pyproject.toml", copy)
        if is_caught(copy, " ".join(sorted({x for _, tests in chosen for x in tests.split()}))):
            sys.exit("The tests fail with nothing broken, so their failures would prove nothing.")
        for (module, tests), pairs in chosen.items():
            path = copy / "ldsb_lib" / f"{module}.py"
            source = path.read_text(encoding="utf-8")
            for right, wrong in pairs:
                path.write_text(source.replace(right, wrong), encoding="utf-8")
                survivors += not (caught := is_caught(copy, tests))
                print("caught  " if caught else "SURVIVED", f"{module}: {wrong}", flush=True)
            path.write_text(source, encoding="utf-8")
    sys.exit(f"{survivors} survived." if survivors else 0)


if __name__ == "__main__":
    main()
