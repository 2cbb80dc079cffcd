"""Tables for a paper, read back by a real Markdown parser and by TeX."""

import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from idood.reports.escaping import latex_text, markdown_text
from idood.reports.rendering import macros

AWKWARD = [
    *("a|b", r"a\|b", "ends in \\", "*bold* _x_ `code`", "<b>tag</b> &amp;", "[link](x) ![i](y)"),
    *("[1] first", "* star", "50% & #1", "$x^2$ ~~y~~", r"\textbf{x}", "a--b---c", "x < y > z"),
]
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SYNTAX = st.text("\\`*_[]()<>|&~$#!+-=.:;/ a1", min_size=1).filter(str.strip)


def rendered(markdown):
    return BeautifulSoup(PARSER.render(markdown), "html.parser")


def cells(markdown):
    rows = rendered(markdown).find_all("tr")
    return [[cell.get_text() for cell in row.find_all(["th", "td"])] for row in rows]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(SYNTAX | st.sampled_from(AWKWARD))
def test_markdown_shows_just_the_characters_given(text):
    shown = " ".join(text.split())
    table = macros("markdown").table([[text, "n"], [text, "1"]])
    assert cells(table) == [[shown, "n"], [shown, "1"]]
    page = rendered(markdown_text(text))
    assert [tag.name for tag in page.find_all()] == ["p"]
    assert page.p.get_text() == shown


def test_latex_has_no_command_of_the_users():
    assert latex_text(r"\input{a_b} 5% λ") == r"\textbackslash{}input\{a\_b\} 5\% $\lambda$"


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and Poppler"
)
def test_latex_compiles_and_shows_the_characters_given(tmp_path):
    greek = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ −±×≤≥≈→↑↓∞ℓ é²…"
    table = macros("latex").table([[text] for text in ["[label]", *AWKWARD, greek]])
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{start}\n{table}\n\\end{{document}}", "utf-8")
    for command in ("pdflatex -halt-on-error -interaction=nonstopmode a.tex", "pdftotext a.pdf"):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    shown = (tmp_path / "a.txt").read_text("utf-8").replace(" ", "")
    for label in ("[label]", "a|b", "[1] first", "* star", "50% & #1", "a--b---c", "x < y > z"):
        assert label.replace(" ", "") in shown
    assert r"\textbf{x}" in shown
