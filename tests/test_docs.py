"""The docs' links, their console examples, and the reference of the commands."""

import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from docs import generate_commands

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    found = tokens(page)
    headings = [found[i + 1].content for i, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def target_of(page, link):
    """Return the file that a link leads to, or None if it or the anchor does not exist."""
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target if target.exists() and (not anchor or anchor in anchors(target)) else None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not target_of(page, link)] == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target_of(readme, link) for link in links(readme)} <= {readme}


def test_the_pages_that_the_product_names_exist():
    patterns = ["tflsp/**/*.py", "benchmarks/*.py", "editors/*/README.md", "editors/nvim/doc/*"]
    texts = [path.read_text("utf-8") for pattern in patterns for path in ROOT.glob(pattern)]
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert {name for name in named if not (ROOT / name).exists()} == set()


def console_examples(page):
    """Return each command of a page's `console` blocks, with the output that is shown."""
    blocks = [token.content for token in tokens(page) if token.info == "console"]
    return re.findall(r"^\$ tflsp (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.MULTILINE)


def pattern_of(line):
    """Return a pattern in which `…` is any text, and the last digits of a number may vary."""
    pattern = re.escape(line).replace("…", ".*")
    return re.sub(r"(\d\\\.\d{3})\d+", r"\1\\d*", pattern)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(console_examples, PAGES)), ids=lambda page: page.name)
def test_the_console_examples_print_what_they_show(page, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "request.json").write_text('{"inputs": [5.1, 3.5, 1.4, 0.2]}')
    monkeypatch.chdir(tmp_path)
    for command, shown in console_examples(page):
        _, out, err = cli(*shlex.split(command))
        printed = (out + err).replace("\\", "/")
        for line in filter(None, shown.splitlines()):
            assert re.search(f"^{pattern_of(line)}$", printed, re.MULTILINE), printed


def test_the_reference_of_commands_is_current():
    page = generate_commands.PAGE.read_text("utf-8")
    assert page == generate_commands.page(), "run `python -m docs.generate_commands`"
