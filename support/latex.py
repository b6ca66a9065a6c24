"""Compiles LaTeX tables with pdflatex."""

import shutil
import subprocess

import pytest

TIMEOUT_S = 120

requires_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs on PATH")


def compile_tables(table_paths, output_directory, preamble="", pass_count=1):
    """Compile a document with the packages that the tables name, assert that it has no error, and return the log."""
    lines = [r"\documentclass{article}\usepackage{booktabs,graphicx}", preamble, r"\begin{document}\listoftables"]
    for index, path in enumerate(table_paths):
        shutil.copyfile(path, output_directory / f"table-{index}.tex")
        lines.append(rf"\input{{table-{index}}}\clearpage")
    (output_directory / "main.tex").write_text("\n".join([*lines, r"\end{document}"]), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main.tex"]
    for _ in range(pass_count):
        result = subprocess.run(command, cwd=output_directory, capture_output=True, timeout=TIMEOUT_S, check=False)
        assert result.returncode == 0, result.stdout.decode(errors="replace")[-2000:]
    log = (output_directory / "main.log").read_text(encoding="utf-8", errors="replace")
    assert "Missing character" not in log
    assert "Float too large" not in log
    return log
