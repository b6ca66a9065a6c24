"""Selects the fonts of the figures, so that names in Korean, Chinese and Japanese have glyphs."""

from contextlib import suppress
from functools import cache
from typing import NamedTuple

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"  # part of Matplotlib
FALLBACK_FAMILIES = (  # in order of preference
    "Malgun Gothic",
    "Microsoft YaHei",
    "Apple SD Gothic Neo",
    "PingFang SC",
    "Noto Sans CJK KR",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "NanumGothic",
    "Arial Unicode MS",
)
# Values of the rcParam pdf.fonttype.
PDF_TYPE_3 = 3
PDF_TRUETYPE = 42


class FontCoverage(NamedTuple):
    missing_characters: str  # those that no font has, sorted
    pdf_font_type: int


@cache
def list_font_families() -> tuple[str, ...]:
    """Return DEFAULT_FAMILY and the installed FALLBACK_FAMILIES. Each character uses the first that has it."""
    _register_new_fonts()
    installed_families = set(font_manager.get_font_names())
    return (DEFAULT_FAMILY, *(family for family in FALLBACK_FAMILIES if family in installed_families))


def compute_font_coverage(figure: Figure) -> FontCoverage:
    """Match the characters of `figure` to the fonts. A font with CFF outlines cannot be embedded as TrueType."""
    text = "".join(artist.get_text() for artist in figure.findobj(Text))
    characters = {character for character in text if not character.isspace()}
    pdf_font_type = PDF_TRUETYPE
    for family in list_font_families():
        if not characters:
            break
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family])))
        covered_characters = {character for character in characters if font.get_char_index(ord(character))}
        if covered_characters and _has_cff_outlines(font):
            pdf_font_type = PDF_TYPE_3
        characters -= covered_characters
    return FontCoverage("".join(sorted(characters)), pdf_font_type)


def _register_new_fonts() -> None:
    """Add the fonts that were installed after Matplotlib wrote its font cache, which it never refreshes."""
    known_paths = {entry.fname for entry in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known_paths):
        with suppress(OSError, RuntimeError):  # FreeType cannot read the file, or it is a bitmap font.
            font_manager.fontManager.addfont(path)


def _has_cff_outlines(font: FT2Font) -> bool:
    """OpenType requires version 0.5 of the table maxp for CFF outlines, and 1.0 for TrueType outlines."""
    table = font.get_sfnt_table("maxp")
    return table is None or table["version"][0] == 0
