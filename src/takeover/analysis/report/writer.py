"""Writes a study's report directory: index.html, and a file for each of its tables and figures."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from takeover.analysis.figures.style import use_journal_style
from takeover.analysis.report.builder import FIGURE_DIRECTORY, TABLE_DIRECTORY, TAKEOVER_DIRECTORY, Block, ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.rendering import render_template
from takeover.analysis.report.sections.balance import write_balance
from takeover.analysis.report.sections.effects import write_effects, write_self_reports
from takeover.analysis.report.sections.forecast import write_forecast, write_lane_centring
from takeover.analysis.report.sections.gaze import write_gaze
from takeover.analysis.report.sections.individuals import write_individual_differences
from takeover.analysis.report.sections.methods import write_methods
from takeover.analysis.report.sections.models import write_models
from takeover.analysis.report.sections.no_alarm import write_no_alarm
from takeover.analysis.report.sections.outcomes import write_outcomes
from takeover.analysis.report.sections.participants import write_participants
from takeover.analysis.report.sections.physiology import write_physiology
from takeover.analysis.report.sections.quality import write_quality
from takeover.analysis.report.sections.takeovers import write_takeovers
from takeover.common.atomic_files import write_atomically
from takeover.labeling.labels import Labels
from takeover.study.directory import Study
from takeover.study.parallel import run_in_parallel

type Section = Callable[[ReportBuilder, ReportData], None]

SECTION_FRAME_COLUMNS = ("participant", "trial", "target", "time_s", "simulated_s", "act", "ttc")
SECTIONS: tuple[Section, ...] = (
    write_participants,
    write_quality,
    write_balance,
    write_outcomes,
    write_effects,
    write_no_alarm,
    write_gaze,
    write_lane_centring,
    write_self_reports,
    write_individual_differences,
    write_physiology,
    write_takeovers,
    write_models,
    write_forecast,
    write_methods,
)


def write_report(study: Study, labels: Labels, simulator: str) -> Path:
    """Write the report on the cohort that `labels.select_cohort(simulator)` selects. Return the path of index.html."""
    cohort = labels.select_cohort(simulator)
    data = ReportData(study, cohort)
    for name in (TABLE_DIRECTORY, FIGURE_DIRECTORY, TAKEOVER_DIRECTORY):  # Remove the files of an earlier report.
        shutil.rmtree(study.report_directory / name, ignore_errors=True)
    html = render_template(
        "report.html.j2",
        study_name=study.name,
        numbered_blocks=list(_number_blocks(_write_sections(data))),
        is_synthetic=data.is_synthetic,
        simulator=cohort.events["simulator"].iloc[0],
        version=version("takeover-lab"),
        other_trial_count=len(labels.events) - len(cohort.events),
    )
    index_path = study.report_directory / "index.html"
    with write_atomically(index_path) as path:
        path.write_text(html, encoding="utf-8")
    return index_path


def _write_sections(data: ReportData) -> list[Block]:
    """Return the blocks of all sections, in the order of `SECTIONS`."""
    _ = data.run_records  # Fill the cache once, instead of in each worker.
    # The slowest sections go first. `write_takeovers` runs its own parallel jobs.
    ordered_sections = dict.fromkeys([write_models, write_effects, write_outcomes, write_no_alarm, *reversed(SECTIONS)])
    parallel_sections = [section for section in ordered_sections if section is not write_takeovers]
    results = _write_in_parallel(parallel_sections, data)
    section_blocks = dict(zip(parallel_sections, results, strict=True))
    section_blocks[write_takeovers] = _write_section(write_takeovers, data)
    return [block for section in SECTIONS for block in section_blocks[section]]


def _write_in_parallel(sections: Sequence[Section], data: ReportData) -> list[list[Block]]:
    """Each job gets a copy of the frames, so they are reduced to SECTION_FRAME_COLUMNS of the hazard."""
    frames = data.labels.frames.filter(SECTION_FRAME_COLUMNS).query("target == 'hazard'")
    job_data = copy(data)  # This keeps the cached properties.
    job_data.labels = replace(data.labels, frames=frames)
    return run_in_parallel(_write_section, [(section, job_data) for section in sections], "Writing the report")


def _write_section(section: Section, data: ReportData) -> list[Block]:
    builder = ReportBuilder(data.study.report_directory, data.is_synthetic)
    with use_journal_style():
        section(builder, data)
    return builder.blocks


def _number_blocks(blocks: Sequence[Block]) -> Iterator[tuple[int, Block]]:
    """Yield each block with its number among those of its kind, from 1."""
    counts: Counter[str] = Counter()
    for block in blocks:
        counts[block.kind] += 1
        yield counts[block.kind], block
