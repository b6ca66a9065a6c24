import io
import re

import matplotlib
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from matplotlib import font_manager

from takeover.analysis.figures import fonts
from takeover.analysis.figures.style import create_figure, use_journal_style
from takeover.analysis.report.builder import ReportBuilder, WarningBlock

NAMES = "전화手机"
PRIVATE_CHARACTER = "\U0010fffd"


def create_text_figure(text):
    figure = create_figure(1.0, is_synthetic=False)
    figure.text(0.1, 0.5, text)
    return figure


def render_png(text):
    buffer = io.BytesIO()
    create_text_figure(text).savefig(buffer, format="png")
    return buffer.getvalue()


@pytest.fixture
def cff_font(tmp_path, monkeypatch):
    """Install a font with CFF outlines, as Noto Sans CJK has, after Matplotlib has written its cache."""
    pen = T2CharStringPen(1000, None)
    pen.moveTo((0, 0))
    pen.lineTo((900, 0))
    pen.lineTo((450, 700))
    pen.closePath()
    outlines = dict.fromkeys([".notdef", "triangle"], pen.getCharString())
    font = FontBuilder(1000, isTTF=False)
    font.setupGlyphOrder(list(outlines))
    font.setupCharacterMap({ord(PRIVATE_CHARACTER): "triangle"})
    font.setupCFF("TestOutlines", {}, outlines, {})
    font.setupHorizontalMetrics(dict.fromkeys(outlines, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Test Outlines", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "test.otf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "test.otf")])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    monkeypatch.setattr(fonts, "FALLBACK_FAMILIES", ("Test Outlines",))
    fonts.list_font_families.cache_clear()
    yield
    fonts.list_font_families.cache_clear()


@pytest.mark.filterwarnings("error:Glyph")
def test_korean_and_chinese_names_have_distinct_glyphs_in_each_format(tmp_path):
    if len(fonts.list_font_families()) == 1:
        pytest.skip("needs a CJK font")
    builder = ReportBuilder(tmp_path, is_synthetic=False)
    with use_journal_style():
        assert len({render_png(character) for character in NAMES}) == len(NAMES)
        with matplotlib.rc_context({"pdf.compression": 0}):
            builder.add_figure("names", create_text_figure(NAMES), "Caption")
    assert [block.kind for block in builder.blocks] == ["figure"]
    svg = (tmp_path / "figures/names.svg").read_text(encoding="utf-8")
    assert len(set(re.findall(r'<use xlink:href="#([^"]+)"', svg))) == len(NAMES)
    assert "LastResort" not in svg
    pdf = (tmp_path / "figures/names.pdf").read_bytes()
    assert b"LastResort" not in pdf
    assert all(f"<{ord(character):04x}>".encode() in pdf.lower() for character in NAMES)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_character_without_glyph_is_named_on_the_page(tmp_path):
    builder = ReportBuilder(tmp_path, is_synthetic=False)
    with use_journal_style():
        builder.add_figure("names", create_text_figure(f"a{PRIVATE_CHARACTER}"), "Caption")
    assert isinstance(builder.blocks[1], WarningBlock)
    assert f"characters: {PRIVATE_CHARACTER}." in builder.blocks[1].text


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(("text", "expected_subtype"), [("a", b"/CIDFontType2"), (PRIVATE_CHARACTER, b"/Type3")])
def test_cff_font_is_not_embedded_as_truetype(tmp_path, cff_font, text, expected_subtype):
    with use_journal_style():
        ReportBuilder(tmp_path, is_synthetic=False).add_figure("names", create_text_figure(text), "Caption")
    assert expected_subtype in (tmp_path / "figures/names.pdf").read_bytes()
