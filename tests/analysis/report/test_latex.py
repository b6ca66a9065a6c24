import string
import unicodedata

import pandas as pd
import pytest

from support.latex import compile_tables, requires_pdflatex
from takeover.analysis.report.latex import (
    ESCAPES,
    MAX_LINES_PER_FLOAT,
    OT1_CHARACTERS,
    escape_latex,
    format_latex_table,
)


def test_special_characters_are_escaped():
    latex = format_latex_table(pd.DataFrame({"Name": ["a_b & c"], "p": ["< 5%"]}), "η²", "name", 1)
    assert r"a\_b \& c & $<$ 5\% \\" in latex
    assert r"\caption{$\eta$$^2$}" in latex


def test_long_table_is_split_into_floats_with_one_label():
    latex = format_latex_table(pd.DataFrame({"n": range(MAX_LINES_PER_FLOAT + 1)}), "Caption", "name", 0)
    assert latex.count(r"\begin{table}") == 2
    assert latex.count(r"\label{tab:name}") == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 전화", r"a \TakeoverUnicode{전화}{U+C804 U+D654}"),
        (unicodedata.normalize("NFD", "Müller"), "Müller"),
        ("a\r\n\nb\x00", "a b "),
    ],
)
def test_escape_latex(text, expected):
    assert escape_latex(text) == expected


def write_user_text_table(path):
    texts = [
        *(f"{character}x{character}" for character in string.punctuation),
        "".join(ESCAPES),
        OT1_CHARACTERS,
        *(" ".join(map(chr, range(start, start + 32))) for start in range(0, 0x180, 32)),
        r"\end{tabular} \\ \undefined ^^M",
        "전화 手机 телефон 🚗",
        "a long reason " * 30,
    ]
    table = pd.DataFrame({"[이름] & $": texts, "n": range(len(texts))})
    path.write_text(format_latex_table(table, "100% of 전화 ] #1", "names", 1), encoding="utf-8")
    return path


@requires_pdflatex
def test_user_text_compiles_and_missing_glyphs_give_a_warning(tmp_path):
    log = compile_tables([write_user_text_table(tmp_path / "names.tex")], tmp_path, pass_count=2)
    assert "No glyphs for U+624B U+673A" in log


@requires_pdflatex
def test_preamble_can_typeset_non_latin_text(tmp_path):
    preamble = r"\newcommand{\TakeoverUnicode}[2]{\typeout{Typeset #2}}"
    log = compile_tables([write_user_text_table(tmp_path / "names.tex")], tmp_path, preamble)
    assert "Typeset U+624B U+673A" in log
    assert "No glyphs" not in log
