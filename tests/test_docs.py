"""The manual's examples run, and its list of names is the library's."""

import re
from pathlib import Path

import pytest

import ldsb_lib as ldsb

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "book/library.md"])
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    exec("\n".join(blocks), {})
    assert capsys.readouterr().out


def test_the_public_names_are_the_documented_ones():
    page = (ROOT / "book/library.md").read_text(encoding="utf-8")
    table = page[page.index("| Name |") : page.index("## A run's settings")]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", table, re.M))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(ldsb.__all__)
    assert all(getattr(ldsb, name) for name in ldsb.__all__)
