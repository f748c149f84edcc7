"""The examples in the docs and docstrings run, the links lead somewhere, the reference is whole."""

import doctest
import importlib
import pkgutil
import re
import shutil
from pathlib import Path

import pytest

import jaxdidm as jd

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PUBLIC = [jd, jd.graphons, jd.io, jd.nn, jd.plot, jd.refinement, jd.sets, jd.sklearn]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples_in(page):
    return [code for language, code in FENCED.findall(text_of(page)) if language == "python"]


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.name)
def test_the_examples_of_a_page(page, beside_the_examples, usual_promotion):
    names, runner = {"__name__": "__main__"}, doctest.DocTestRunner()
    for code in examples_in(page):
        if code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
        else:
            exec(code, names)


def test_the_examples_in_docstrings(beside_the_examples):
    names = [module.name for module in pkgutil.walk_packages(jd.__path__, "jaxdidm.")]
    results = {name: doctest.testmod(importlib.import_module(name)) for name in names}
    assert [name for name, result in results.items() if result.failed] == []
    assert sum(result.attempted for result in results.values()) > 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", text_of(page)))
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)$", text_of(target), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, link


def test_the_readme_lists_every_page_and_every_figure_is_shown():
    assert [
        p.name for p in PAGES[1:] if f"({p.relative_to(ROOT).as_posix()})" not in text_of(PAGES[0])
    ] == []
    everything, figures = "".join(map(text_of, PAGES)), (ROOT / "docs" / "figures").iterdir()
    assert [path.name for path in figures if f"figures/{path.name})" not in everything] == []


@pytest.mark.parametrize("module", PUBLIC, ids=lambda module: module.__name__)
def test_the_reference_lists_just_the_public_names(module):
    page = text_of(ROOT / "docs" / "reference" / "api.md")
    section = page.partition(f"## {module.__name__}\n")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    names = {name for name in module.__all__ if getattr(module, name) not in PUBLIC}
    assert set(re.findall(r"`(\w+)[^`]*`", first_cells)) == names
    assert [name for name in names if not getattr(module, name).__doc__] == []
