"""The whole report of the stored study, which has five participants and two trained models."""

import html
import re

import matplotlib
import pandas as pd
import pytest

from support.latex import compile_tables, requires_pdflatex
from support.studies import extract_stored_study
from takeover import workflows
from takeover.analysis.report.latex import escape_latex

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def initial_rc_params():
    return dict(matplotlib.rcParams.copy())


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory, initial_rc_params):
    return workflows.report(extract_stored_study(tmp_path_factory.mktemp("report"), "study")).parent


def test_report_leaves_rc_params_unchanged(report_directory, initial_rc_params):
    assert dict(matplotlib.rcParams.copy()) == initial_rc_params


def test_page_loads_no_other_file(report_directory, browser):
    page = browser.new_page()
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    index_url = (report_directory / "index.html").as_uri()
    page.goto(index_url)
    assert page.locator("#sheet > svg").count() == 1
    assert page.evaluate("document.images.length > 0 && [...document.images].every((image) => image.naturalWidth > 0)")
    assert [url for url in requested_urls if not url.startswith("data:")] == [index_url]


def test_subgroup_sizes_count_only_scored_participants(report_directory):
    """One of the five participants is excluded, and has no prediction."""
    subgroups = pd.read_csv(report_directory / "tables/printed/cogformer_subgroups.csv")["Subgroup"]
    assert [name for name in subgroups if name.startswith("Gender")] == ["Gender: female (1)", "Gender: male (3)"]


def read_printed_tables(report_directory):
    """Return the rows of each table of index.html, its header first, by the stem of the CSV file that it links."""
    page = (report_directory / "index.html").read_text(encoding="utf-8")
    tables = {}
    for name, markup in re.findall(r'href="tables/printed/(\w+)\.csv">CSV.*?<table>(.*?)</table>', page, re.DOTALL):
        rows = [re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row) for row in re.findall(r"<tr>(.*?)</tr>", markup)]
        tables[name] = [[html.unescape(re.sub(r"<[^>]+>", "", cell)) for cell in row] for row in rows]
    assert len(tables) == page.count("<table>")
    assert {"recovery", "must_scores", "scenarios"} <= tables.keys()
    return tables


def test_each_file_of_a_table_holds_what_the_page_prints(report_directory):
    for name, rows in read_printed_tables(report_directory).items():
        path = report_directory / "tables" / "printed" / f"{name}.csv"
        csv_rows = pd.read_csv(path, header=None, dtype=str, keep_default_na=False).to_numpy()
        assert csv_rows[0, -1] == "synthetic"
        assert csv_rows[:, :-1].tolist() == rows, name
        latex_lines = (report_directory / "tables" / f"{name}.tex").read_text(encoding="utf-8").splitlines()
        latex_rows = [line.partition(r" \\")[0] for line in latex_lines if r" \\" in line]
        assert latex_rows == [" & ".join(map(escape_latex, row)) for row in rows], name


def test_linked_scores_are_the_unrounded_ones_of_the_model(report_directory):
    assert 'href="tables/must_scores.csv">Unrounded' in (report_directory / "index.html").read_text(encoding="utf-8")
    reported = pd.read_csv(report_directory / "tables/must_scores.csv")
    stored = pd.read_csv(report_directory.parent / "models/must/metrics.csv")
    assert reported["value"].tolist() == pytest.approx(stored["value"].tolist(), rel=1e-12, nan_ok=True)


def test_recovery_counts_equal_those_of_the_trials(report_directory):
    recoveries = pd.read_csv(report_directory / "tables/recovery_by_trial.csv")["recovery"].str.capitalize()
    totals = pd.read_csv(report_directory / "tables/recovery.csv", index_col=0).loc["All"].drop("synthetic")
    assert totals[totals > 0].to_dict() == recoveries.value_counts().to_dict()


def test_tables_and_figures_have_no_code_names(report_directory):
    texts = [cell for rows in read_printed_tables(report_directory).values() for row in rows for cell in row]
    for path in report_directory.glob("figures/*.svg"):  # Matplotlib writes each text as a comment.
        texts += re.findall(r"<!-- (.*?) -->", path.read_text(encoding="utf-8"))
    assert "Takeover time (s)" in texts
    assert [text for text in texts if re.search(r"_|takeover\.\w|^ok$", text)] == []


@requires_pdflatex
def test_every_latex_table_compiles(report_directory, tmp_path):
    paths = sorted(report_directory.glob("tables/*.tex"))
    log = compile_tables(paths, tmp_path)
    assert f"table-{len(read_printed_tables(report_directory)) - 1}.tex" in log.replace("\n", "")
    assert "No glyphs" not in log
