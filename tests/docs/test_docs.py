"""The manual's examples run, its links lead somewhere, and it covers what is public."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import modeldbg
from modeldbg.cli.app import COMMANDS
from modeldbg.limits import DEFAULTS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[a-z]*/README.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def named(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@named([page for page in PAGES if blocks(page, "python") or blocks(page, "sh")])
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "sample_models", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.py*"))
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("modeldbg ")]
    for words in (["example.py"], *(["-m", *shlex.split(line, comments=True)] for line in lines)):
        done = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode in ((0, 1) if words[0] == "-m" else (0,)), f"{words}: {done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr and "Warning" not in done.stderr


@named(PAGES)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_manual_covers_what_is_public():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in modeldbg.__all__ if f"`{name}" not in reference] == []
    assert [name for name in COMMANDS if f"`modeldbg {name}" not in reference] == []
    assert [name for name in DEFAULTS if name not in (ROOT / "docs/limits.md").read_text()] == []
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in PAGES[0].read_text()] == []


def test_public_names_have_docstrings():
    assert [name for name in modeldbg.__all__ if not inspect.getdoc(getattr(modeldbg, name))] == []
