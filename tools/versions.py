"""Print the installed versions of all that the project needs, as a constraints file for pip."""

import platform
import tomllib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
# Each build of PyTorch pins its own, so a pin of ours would rule out the other builds.
_OF_ONE_BUILD = "cuda-", "nvidia-", "triton"


def declared() -> list[Requirement]:
    """What pyproject.toml asks for, with every extra."""
    project = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    every = [Requirement(line) for group in groups for line in group]
    return [each for each in every if each.name != project["name"]]


def constraints() -> str:
    """A pin for each installed package that the project needs, directly or through another."""
    pins, seen, waiting = {}, set(), declared()
    while waiting:
        needed = waiting.pop()
        name = canonicalize_name(needed.name)
        if (key := (name, frozenset(needed.extras))) in seen or name.startswith(_OF_ONE_BUILD):
            continue
        seen.add(key)
        for package in list(metadata.distributions(name=name))[:1]:  # an extra may be missing
            pins[name] = package.version.partition("+")[0]  # so that "+cpu" and "+cu130" both fit
            waiting += _needs(package, needed.extras)
    head = f"# What made the stored notebooks, with Python {platform.python_version()}."
    return "\n".join([head, *(f"{name}=={pins[name]}" for name in sorted(pins)), ""])


def _needs(package: metadata.Distribution, extras: set[str]) -> Iterator[Requirement]:
    for each in map(Requirement, package.requires or []):
        if not each.marker or any(each.marker.evaluate({"extra": x}) for x in {"", *extras}):
            yield each


if __name__ == "__main__":
    print(constraints(), end="")
