"""Runs the commands and examples of the README and of docs/, a page at a time, in a scratch folder.

`sh` and `python` blocks must succeed. In a `console` block the `$` lines are run, and the other lines must appear in
their output, in order; `...` stands for anything. A block after `<!-- file: NAME -->` is saved under that name, and
one after `<!-- not run: REASON -->` is left alone. A page's `python` blocks share their variables.
"""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.warm_tools import search_path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (file|not run): ([^\n]*?) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS = re.compile(r"<!-- needs: (.*?) -->")


def runnable_blocks(page):
    return [
        block
        for block in BLOCK.findall(page.read_text())
        if block[0] == "file" or (not block[0] and block[2] in ("sh", "console", "python"))
    ]


def joined(blocks):
    """With each run of `python` blocks as one, since every one of them starts the page's script afresh."""
    for is_python, run in itertools.groupby(blocks, lambda block: (block[0], block[2]) == ("", "python")):
        alike = list(run)
        yield from [("", "", "python", "".join(block[3] for block in alike))] if is_python else alike


def shell(script, folder):
    environment = {**os.environ, "PATH": search_path()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=environment, text=True, **pipes)


def missing_line(expected, output):
    """The first of the expected lines that the output lacks, or None."""
    remaining = " ".join(output.split())
    for line in expected:
        for piece in " ".join(line.split()).split("..."):
            _, found, rest = remaining.partition(piece.strip()) if piece.strip() else ("", True, remaining)
            if not found:
                return line
            remaining = rest
    return None


def run_console(text, folder):
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        done = shell(command, folder)
        assert done.returncode == 0 or "error" in shown, f"{command}\n{done.stdout}"
        assert missing_line(shown.splitlines(), done.stdout) is None, f"{command}\n{done.stdout}"


@pytest.mark.parametrize("page", [page for page in PAGES if runnable_blocks(page)], ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    for program in " ".join(NEEDS.findall(page.read_text())).split():
        if shutil.which(program) is None:
            pytest.skip(f"install {program} to run this page's examples")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    python = ""
    for directive, name, language, text in joined(runnable_blocks(page)):
        if directive == "file":
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        elif language == "console":
            run_console(text, tmp_path)
        else:
            if language == "python":
                python += text
                (tmp_path / "page.py").write_text(python)
            done = shell("python page.py" if language == "python" else text, tmp_path)
            if done.returncode and text.startswith("hf download"):
                pytest.skip(f"this page's examples need a model from Hugging Face: {done.stdout[-300:]}")
            assert done.returncode == 0, f"{text}\n{done.stdout}"


def test_output_is_matched_in_order():
    assert missing_line(["a ... c", "...", "d"], "a b c\nx\nd") is None
    assert missing_line(["d", "a"], "a b c\nd") == "a"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"`[^`]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_name_real_headings(page):
    links = re.findall(r"\]\(([\w./-]*)#([^)]+)\)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if link[1] not in anchors_of(page.parent / link[0] if link[0] else page)] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
