"""Each claim in the report follows from the recorded data. The tests share one simulated study."""

import html
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from support.latex import compile_tables, requires_pdflatex
from support.studies import make_study, rewrite_run
from takeover import workflows
from takeover.analysis.figures.style import BLUE, ORANGE
from takeover.analysis.figures.takeover import PANEL_HEIGHT_PX
from takeover.analysis.report.builder import ReportBuilder, TableBlock
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.sections.balance import write_balance
from takeover.analysis.report.sections.effects import write_effects
from takeover.analysis.report.sections.methods import write_methods
from takeover.analysis.report.sections.models import _describe_performance_figure
from takeover.analysis.report.sections.outcomes import write_outcomes
from takeover.analysis.report.sections.participants import write_participants
from takeover.analysis.report.sections.physiology import write_physiology
from takeover.analysis.report.sections.quality import write_quality
from takeover.analysis.report.sections.takeovers import write_takeovers
from takeover.labeling.cache import label_study
from takeover.labeling.corrections import CORRECTIONS_FILE
from takeover.labeling.damage import REPEAT_REASON
from takeover.labeling.settings import TOT_CLASSES
from takeover.models.data.dataset import Task
from takeover.models.evaluation.metrics import OutOfFoldPredictions
from takeover.study.event_log import append_log_entry
from takeover.workflows.context import open_study

pytestmark = pytest.mark.slow

MEASURE_PLUGIN = """
from takeover.labeling.measures.definition import Measure
from takeover.labeling.measures.reporting import Reporting

GLANCE = Measure(
    "glance_s",
    float,
    "The first glance at the road",
    lambda attempt: None,
    Reporting(
        title="First glance",
        unit="ms",
        scale=1000,
        test_section="performance",
        log_transform=True,
        methods_text="The first glance was timed from the TOR.",
    ),
)
"""


def simulate_study(study_directory, participant_count, **experiment):
    """Simulate two scenarios, with conditions whose leads are 4 and 6 s where the study's default is 5 s."""
    conditions = {"tb4": {"lead_s": 4}, "tb6": {"lead_s": 6}}
    make_study(
        study_directory,
        only_scenarios=["05_construction", "07_accident"],
        experiment={"order": "counterbalanced", "conditions": conditions, **experiment},
        scenarios={"traffic_per_min": 0},
    )
    workflows.simulate(study_directory, participant_count)
    return study_directory


def load_report_data(study_directory, modify_events=lambda events: events):
    context = open_study(study_directory)
    labels = label_study(context.study, context.labeling)
    return ReportData(context.study, replace(labels, events=modify_events(labels.events.copy())))


def render_text(data, *sections):
    """Return the paragraphs, captions and table cells of `sections`, and write their files."""
    builder = ReportBuilder(data.study.report_directory, is_synthetic=False)
    for write_section in sections:
        write_section(builder, data)
    texts = [block.text for block in builder.blocks]
    cells = [str(block.rows) for block in builder.blocks if isinstance(block, TableBlock)]
    return " ".join(texts + cells)


def read_report_table(study_directory, name, **options):
    return pd.read_csv(study_directory / "report" / "tables" / f"{name}.csv", **options)


@pytest.fixture(scope="module")
def simulated_study(tmp_path_factory):
    protocol = [{"step": "baseline", "duration_s": 12}, {"step": "drive"}]
    ndrts = {"phone": "Please use your phone", "video": "Please watch the video"}
    study_directory = simulate_study(tmp_path_factory.mktemp("study"), 4, ndrts=ndrts, protocol=protocol)
    workflows.label(study_directory)
    return study_directory


@pytest.fixture
def study_directory(simulated_study, tmp_path):
    return shutil.copytree(simulated_study, tmp_path / "study")


def test_methods_describe_recorded_settings_instead_of_current_ones(study_directory):
    path = study_directory / "study.yaml"
    path.write_text(path.read_text().replace("lead_s: 4", "lead_s: 9").replace("duration_s: 12", "duration_s: 99"))
    text = render_text(load_report_data(study_directory), write_methods)
    assert "After 12 s of rest, each" in text
    assert "through 2 trials of 2 scenarios" in text
    assert "(TOR) was a 2 s beep at 1000 Hz and a text on the screen." in text
    assert "It came 4 s (condition tb4) or 6 s (condition tb6) before contact" in text
    for noun in ("scenarios", "tasks", "conditions"):
        assert f"The order of the {noun} was counterbalanced." in text


def test_methods_name_cue_whose_plugin_was_removed(study_directory, monkeypatch):
    data = load_report_data(study_directory)
    monkeypatch.setattr("takeover.experiment.hmi.cues.CUE_PRESENTERS", {})
    assert "(TOR) was a beep cue and a text cue." in render_text(data, write_methods)


def test_methods_of_study_without_alarms_give_each_lead(tmp_path):
    text = render_text(load_report_data(simulate_study(tmp_path, 1, cue={"modalities": []})), write_methods)
    assert "No takeover request (TOR) was given" in text
    assert "due, 4 s (condition tb4) or 6 s (condition tb6) before contact" in text
    assert "5 s before" not in text
    assert "counterbalanced" not in text
    assert "mixed models" not in text


def test_single_task_order_is_reported_as_confounded(study_directory):
    """As in a study recorded by release 0.1, whose settings say `order: counterbalanced`."""

    def assign_tasks_by_position(events):
        tasks = np.where(events["trial"] == 1, "phone", "video")
        return events.assign(ndrt=tasks, ndrt_planned=tasks)

    data = load_report_data(study_directory, assign_tasks_by_position)
    text = render_text(data, write_balance, write_effects, write_methods)
    assert "The order of the tasks was the same for everyone" in text
    assert "The order of the scenarios was counterbalanced" in text
    assert "NDRT is confounded with order" in text
    assert "log TOT has no test of NDRT" in text
    balance = read_report_table(study_directory, "balance", index_col=["factor", "against"])
    assert balance.loc[("ndrt", "position"), ["spread", "confounded"]].tolist() == [4, True]
    assert balance.loc[("ndrt", "scenario"), ["spread", "confounded"]].tolist() == [0, False]


def test_audio_lag_of_each_run_is_reported(study_directory):
    rigs = {
        "V01": {"audio_lag_s": None},
        "V02": {"audio_lag_s": 0.12},
        "V03": {"audio_lag_s": 0.12},
        "V04": {"audio_lag_s": 0.05, "audio_lag_stated": True},
    }
    for participant, rig in rigs.items():
        rewrite_run(study_directory / "raw" / participant / "run-001", synthetic=False, rig=rig)
    data = load_report_data(study_directory)
    assert "too long by that lag: V01 (run-001)." in render_text(data, write_quality)
    text = render_text(data, write_methods)
    assert "audio lag of 120 ms (measured) in 2 runs and 50 ms (stated) in 1 run" in text
    assert "In 1 run the audio lag was unknown" in text


def flag_first_takeover(events):
    index = events.index[events["status"] == "ok"][0]
    events.loc[index, ["impossible_values", "peak_braking_mps2"]] = ["peak_accel_mps2 153 > 15", np.nan]
    return events


def test_impossible_value_is_named(study_directory):
    text = render_text(load_report_data(study_directory, flag_first_takeover), write_quality, write_methods)
    assert "peak acceleration (m/s²) 153 > 15" in text
    assert "impossible values were left out in 1 trial" in text
    assert read_report_table(study_directory, "flags", index_col=0).loc["Physically impossible value", "Trials"] == 1


def test_impossible_value_is_left_out_of_outcomes(study_directory):
    data = load_report_data(study_directory, flag_first_takeover)
    render_text(data, write_outcomes)
    takeovers = data.takeover_trials
    assert len(data.unassisted_trials) == len(takeovers) - 1
    totals = read_report_table(study_directory, "driving", index_col=0).loc["All"]
    assert totals["peak_braking_mps2 n"] == len(takeovers) - 1
    for column in ("peak_braking_mps2", "sdlp_m", "steering_reversal_rate_per_min"):
        assert totals[f"{column} mean"] == pytest.approx(takeovers[column].mean())


def test_rating_agreement_table_matches_known_answer(study_directory):
    def rate_four_trials(events):
        ratings = {"valence_on": [1, 3, 6, 9], "valence_on_in_situ": [1, 4, 4, 9]}
        return events[:4].assign(participant="V01", status="no_takeover", **ratings)

    render_text(load_report_data(study_directory, rate_four_trials), write_outcomes)
    cells = read_report_table(study_directory, "rating_agreement", index_col="Measure")["Value"]
    assert cells["Agreement in three classes"] == "75.0%"
    assert cells["Mean absolute error (1 to 9)"] == "0.75"
    assert cells["Class mismatches, valence : arousal"] == "1 : 0"
    assert cells["Differences of 2 points"] == "50% of differences"
    assert cells["Correlation, mean and median"] == "0.93 and 0.93"


def test_damaged_raw_data_is_named(study_directory):
    """V01 is copied, V02's recording is swapped, and V03's is empty."""
    raw_directory = study_directory / "raw"
    shutil.copytree(raw_directory / "V01", raw_directory / "V01_backup")
    shutil.copyfile(raw_directory / "V01/run-001/recording.xdf", raw_directory / "V02/run-001/recording.xdf")
    (raw_directory / "V03/run-001/recording.xdf").write_bytes(b"")
    page = html.unescape(workflows.report(study_directory).read_text(encoding="utf-8"))
    damage = read_report_table(study_directory, "damage")
    assert set(damage["Participant"]) == {"V01_backup", "V02", "V03"}
    assert all(message in page for message in damage["Problem"])
    assert read_report_table(study_directory, "trials").loc[0, ["Trials", "Damaged"]].tolist() == [8, 4]


def make_testable_cohort(events):
    """Return three noisy copies of the takeovers, with random tasks, and with only TOT and minACT to test."""
    events[["min_ttc_s", "peak_braking_mps2", "peak_lateral_mps2", "sdlp_m", "collision"]] = np.nan
    events = pd.concat([events.assign(participant=events["participant"] + suffix) for suffix in "abc"])
    events = events[events["status"] == "ok"].reset_index(drop=True)
    rng = np.random.default_rng(0)
    events["tot_s"] *= rng.lognormal(0, 0.2, len(events))
    tasks = rng.choice(["phone", "video"], len(events))
    return events.assign(ndrt=tasks, ndrt_planned=tasks)


def test_corrected_task_affects_only_its_contrasts(study_directory):
    def make_cohort_with_one_corrected_task(events):
        events = make_testable_cohort(events)
        events.loc[0, "ndrt"] = "none"
        return events

    text = render_text(load_report_data(study_directory, make_cohort_with_one_corrected_task), write_effects)
    assert "The test of NDRT is partial (left out for too few cases: NDRT none has 1 row(s)" in text
    contrasts = read_report_table(study_directory, "performance_contrasts", index_col=["level", "against"])
    is_tested = contrasts.query("outcome == 'log_tot' and term == 'ndrt'")["p"].notna()
    assert is_tested.to_dict() == {("phone", "none"): False, ("video", "none"): False, ("video", "phone"): True}


def test_plugin_measure_is_reported_from_its_definition(study_directory):
    """Its values are half of TOT, so its logarithm has the same tests."""
    (study_directory / "glance.py").write_text(MEASURE_PLUGIN)
    with (study_directory / "study.yaml").open("a") as file:
        file.write("plugins: [glance.py]\n")
    data = load_report_data(study_directory, lambda events: make_testable_cohort(events).eval("glance_s = tot_s / 2"))
    assert "For TOT and first glance the effect is a ratio" in render_text(data, write_outcomes, write_effects)
    totals = read_report_table(study_directory, "scenarios", index_col=0).loc["All"]
    assert totals["First glance (ms) mean"] == pytest.approx(500 * totals["TOT (s) mean"])
    f_values = read_report_table(study_directory, "performance_tests", index_col=["outcome", "term"])["f"].dropna()
    assert f_values["glance_s"].to_dict() == pytest.approx(f_values["log_tot"].to_dict(), rel=1e-4)
    data = load_report_data(study_directory, lambda events: events.assign(glance_s=1.0))
    assert "The first glance was timed from the TOR." in render_text(data, write_methods)


def test_imported_study_reports_no_default_as_measured(tmp_path):
    study_directory = make_study(tmp_path / "study")
    (tmp_path / "events.csv").write_text("scenario,tor_s,takeover_s,reengage_s\na,100,101.5,110\nb,200,202,210\n")
    workflows.import_session(study_directory, "P01", tmp_path / "events.csv")
    page = workflows.report(study_directory).read_text(encoding="utf-8")
    assert "1.75 ± 0.35" in page
    assert "as the imported tables gave them" in page
    for claim in ("Time in the NDRT", "being due to its cue", "audio lag", "minACT was", "km/h"):
        assert claim not in page


def read_takeover_page(study_directory, event):
    path = study_directory / "report" / "takeovers" / f"{event['participant']}-{event['trial']:02d}.svg"
    return ElementTree.parse(path).getroot()


def get_lowest_y_px(page, colours, max_y_px):
    """Return the lowest point of the curves in `colours` that lie above `max_y_px`."""
    paths = [path for path in page.findall("{*}path[@stroke-linejoin]") if path.get("stroke") in colours]
    y_px = [float(value) for path in paths for value in re.findall(r",([\d.]+)", path.get("d"))]
    return max(value for value in y_px if value <= max_y_px)


def test_printed_min_act_is_the_lowest_point_on_a_collision_course(study_directory):
    data = load_report_data(study_directory)
    render_text(data, write_takeovers)
    events = data.unassisted_trials.to_dict("records")
    differences_s = []
    for event in events:
        page = read_takeover_page(study_directory, event)
        assert f"minACT {event['min_act_s']:.2f} s, to the hazard" in "".join(page.itertext())
        top_px = float(re.search(r",(\d+)v", page.find("{*}path[@stroke='black']").get("d"))[1])
        bottom_px = top_px + PANEL_HEIGHT_PX
        expected_px = pytest.approx(bottom_px - PANEL_HEIGHT_PX * event["min_act_s"] / 10, abs=0.1)
        assert float(page.find("{*}circle[@class='min-act']").get("cy")) == expected_px
        assert get_lowest_y_px(page, (BLUE, ORANGE), bottom_px) == expected_px
        frames = data.labels.hazard_frames[event["participant"], event["trial"]]
        differences_s.append(event["min_act_s"] - frames["act"].min())
    assert max(differences_s) > 1  # The hazard was passed closely, off a collision course.


def test_caption_gives_the_class_counts_of_the_folds_and_of_the_study(study_directory):
    data = load_report_data(study_directory, lambda events: events[:3].assign(status="ok", tot_class=TOT_CLASSES))
    table = pd.DataFrame({"participant": "V01", "trial": [1, 2, 3, 1, 1], "task": ["tot"] * 3 + ["valence"] * 2})
    predictions = OutOfFoldPredictions(np.full(3, "V01"), np.array([[1.0], [1.0], [2.0]]), np.eye(3))
    caption = _describe_performance_figure(table, {"tot": (Task(classes=TOT_CLASSES), predictions)}, data)
    assert "here (0 fast, 2 normal and 1 slow) differ from the study's (1 fast, 1 normal and 1 slow)" in caption
    assert ": 2 from 1 trial for valence." in caption


def correct_trials(study_directory):
    """Store corrections of each kind, and return the automatic row of the trial whose TOT was corrected."""
    events = load_report_data(study_directory).labels.events.set_index(["participant", "trial"], drop=False)

    def append(participant, trial, **fields):
        append_log_entry(study_directory / "raw" / participant / CORRECTIONS_FILE, trial=trial, attempt=1, **fields)

    event = events.loc["V01", 1]
    append("V01", 1, kind="takeover", tot_s=event["tot_s"] + 0.25, reason="<b>무릎</b> & 50% {of} the $wheel_")
    append("V02", 1, kind="exclusion", excluded=True, reason="打喷嚏 #2 \\ ~^")
    append("V02", 2, kind="exclusion", excluded=True, reason="a slip", request_id="slip")
    append("V02", 2, kind="undo", undoes="slip")
    append("V03", 1, kind="ndrt", ndrt="none", from_s=-5, to_s=0)
    append("V03", 2, kind="ndrt", ndrt=events.loc[("V03", 2), "ndrt"], from_s=-5, to_s=0)
    append("V04", 1, kind="exclusion", excluded=False, reason="")
    return event


def add_timing_faults(events):
    """V04's first trial is included by the experimenter, and the second is not."""
    events["timing_fault"] = events["timing_fault"].mask(events["participant"] == "V04", "the cue came late")
    events.loc[(events["participant"] == "V04") & (events["trial"] == 2), "excluded"] = True
    return events


def test_corrections_are_counted_and_shown_beside_the_automatic_value(study_directory):
    assert "excluded no trial, and corrected no" in render_text(load_report_data(study_directory), write_quality)
    event = correct_trials(study_directory)
    data = load_report_data(study_directory, add_timing_faults)
    render_text(data, write_quality, write_takeovers)
    assert read_report_table(study_directory, "corrections")["Trials"].tolist() == [1, 1, 1, 1, 1, 0]
    automatic, corrected = f"{event['tot_s']:.2f}", f"{event['tot_s'] + 0.25:.2f}"
    [row] = read_report_table(study_directory, "corrected_takeover_times", dtype=str).to_dict("records")
    assert (row["Automatic TOT (s)"], row["Corrected TOT (s)"]) == (automatic, corrected)
    page_text = "".join(read_takeover_page(study_directory, event).itertext())
    assert f"TOT {corrected} s (corrected; automatic {automatic} s)" in page_text
    assert "automatic takeover" in page_text
    assert (
        "In review, the experimenter excluded 1 trial, included 1 trial despite bad timing, changed the task of 1 "
        "trial, changed only the task's start or end in 1 trial and corrected the takeover time of 1 trial. The "
        "corrected minus the automatic takeover time was 0.25 s. The automatic timing checks excluded 1 trial."
    ) in render_text(data, write_methods)


def test_exclusions_for_damage_are_attributed_to_damage(study_directory):
    def exclude_for_damage(events):
        """The experimenter had kept the second trial."""
        events.loc[events.index[:2], ["excluded", "exclusion_reason"]] = [True, REPEAT_REASON]
        events.loc[events.index[1], "exclusion_corrected"] = True
        return events

    text = render_text(load_report_data(study_directory, exclude_for_damage), write_methods)
    assert (
        "excluded no trial, and corrected no task or takeover time. Damage to the raw data excluded 2 trials." in text
    )


@requires_pdflatex
def test_tables_with_the_experimenters_text_compile(study_directory, tmp_path):
    correct_trials(study_directory)
    render_text(load_report_data(study_directory, flag_first_takeover), write_participants, write_quality)
    paths = sorted(study_directory.glob("report/tables/*.tex"))
    assert {"exclusions", "corrected_takeover_times", "impossible_values"} <= {path.stem for path in paths}
    assert "No glyphs for U+BB34 U+B98E" in compile_tables(paths, tmp_path)


def test_methods_give_lane_centring_and_name_the_monitoring_request(tmp_path):
    levels = {"inherited": {}, "manual": {"lane_centring": None}}
    make_study(
        tmp_path,
        only_scenarios=["05_construction", "07_accident"],
        experiment={
            "order": "counterbalanced",
            "protocol": [{"step": "drive"}],
            "lane_centring": {"duration_s": 8, "strength": 0.4},
            "factors": {"support": {"levels": levels}},
            "cue": {"monitoring": {"before_s": 3}},
        },
        scenarios={"traffic_per_min": 0},
    )
    workflows.simulate(tmp_path, 1)
    data = load_report_data(tmp_path)
    text = render_text(data, write_methods, write_physiology)
    assert "In 1 trial, lane centring stayed on for 8 s after the takeover; it had 40% of the steering" in text
    assert "Physiology around the monitoring request" in text
    assert "Time from the monitoring request (s)" in (tmp_path / "report/figures/physiology.svg").read_text()
    mixed = load_report_data(tmp_path, lambda events: events.assign(request_stages=["tor", "monitoring+tor"]))
    assert mixed.time_origin == "first request"
