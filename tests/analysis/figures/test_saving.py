from fontTools import subset

from takeover.analysis.figures.saving import save_figure
from takeover.analysis.figures.style import create_figure, use_journal_style


def test_both_files_have_the_solved_layout_and_an_embedded_truetype_font(tmp_path):
    load_font = subset.load_font
    with use_journal_style():
        figure = create_figure(2, is_synthetic=False)
        axes = figure.subplots()
        axes.set_yticks([0], ["A tick label that is wider than the default margin"])
        save_figure(figure, tmp_path / "figure.svg")
    assert axes.get_tightbbox().x0 > 0
    assert "wider than the default margin" in (tmp_path / "figure.svg").read_text()
    assert b"/FontFile2" in (tmp_path / "figure.pdf").read_bytes()
    assert subset.load_font is load_font
