"""Plain text as Markdown, LaTeX or a spreadsheet's cell, so that a user's labels stay text.

pandas's own writers do not escape enough: none of Markdown's syntax, and in LaTeX neither `<`, `>`
and `|`, nor a `[` or `*` that starts a row, nor Greek letters.
"""

import re
import unicodedata

# What has a meaning inside a line: in CommonMark, in GitHub's tables and links, or as mathematics.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$^{}@#]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
# What has one only at the start of a line: a list's marker, or a rule.
_MARKDOWN_LINE_START = re.compile(r"^(\d*)([-+.)])(?= |$|-)")


def _greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return "\\" + (name.title() if letter.isupper() else name.lower())


_LATEX_MATHEMATICS = {
    **{letter: _greek_command(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
    **{"−": "-", "±": r"\pm", "×": r"\times", "≤": r"\leq", "≥": r"\geq", "≈": r"\approx"},
    **{"→": r"\rightarrow", "↑": r"\uparrow", "↓": r"\downarrow", "∞": r"\infty", "ℓ": r"\ell"},
}
_LATEX = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # The \\ before a row would take them.
    **{letter: f"${command}$" for letter, command in _LATEX_MATHEMATICS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
# TeX joins each of these to a second one, as -- to a dash.
_LATEX_LIGATURE = re.compile(r"([-,'])(?=\1)")


def printable(text: str) -> str:
    """Without line breaks or control characters, and with each accent joined to its letter."""
    letters = unicodedata.normalize("NFC", text)
    return "".join(letter if letter.isprintable() else " " for letter in letters)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def markdown_text(text: str) -> str:
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))
    return _MARKDOWN_LINE_START.sub(r"\1\\\2", escaped)


def latex_text(text: str) -> str:
    """Scripts other than Latin and Greek are kept, and need XeTeX or LuaTeX."""
    escaped = one_line(text).translate(str.maketrans(_LATEX))
    return _LATEX_LIGATURE.sub(r"\1{}", escaped)


def spreadsheet_text(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not re.fullmatch(r"[-+][\d.]+", str(cell)) else cell
