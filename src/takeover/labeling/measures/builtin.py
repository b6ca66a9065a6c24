"""The built-in measures, in the order of the columns of events.csv."""

from takeover.experiment.surveys.answers import SCALES
from takeover.labeling.measures.corrected import describe_corrections
from takeover.labeling.measures.definition import Measure
from takeover.labeling.measures.exclusion import decide_exclusion, find_timing_fault
from takeover.labeling.measures.exposure import TARGETS
from takeover.labeling.measures.first_glances import FIRST_GLANCE_MEASURES
from takeover.labeling.measures.first_sight import FIRST_SIGHT_MEASURES
from takeover.labeling.measures.gaze import GAZE_MEASURES
from takeover.labeling.measures.hands import HANDS_MEASURES
from takeover.labeling.measures.kinematics import measure_kinematics
from takeover.labeling.measures.lane_centring import LANE_CENTRING_MEASURES
from takeover.labeling.measures.lanes import measure_time_to_lane_crossing
from takeover.labeling.measures.ndrt import measure_ndrt, score_cognitive_task
from takeover.labeling.measures.phase_physiology import PHASE_PHYSIOLOGY_MEASURES
from takeover.labeling.measures.physiology import compute_undisturbed_s, measure_physiology
from takeover.labeling.measures.reporting import Reporting
from takeover.labeling.measures.request import REQUEST_MEASURES
from takeover.labeling.measures.response import measure_response
from takeover.labeling.measures.self_reports import read_emotion_ratings, read_kss
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.labeling.measures.timing import measure_timing
from takeover.labeling.measures.traffic import TRAFFIC_MEASURES
from takeover.recording.phases import PHASES

TRIAL_MEASURES = (
    Measure("participant", str, "The pseudonym", None, nullable=False),
    Measure("drive", str, "The protocol step", None, nullable=False),
    Measure("trial", int, "Position in the visit, from 1", None, nullable=False),
    Measure(
        "attempt",
        int,
        "The first attempt with status ok or no_takeover, or else the first that got furthest",
        None,
        nullable=False,
    ),
    Measure(
        "repeated_after_tor", bool, "True if an earlier attempt reached its TOR, so that this one was expected", None
    ),
    Measure("scenario", str, "The scenario's name in study.yaml", None, nullable=False),
    Measure("hazard", str, "The versioned id of the hazard's script", None, nullable=False),
    Measure("hazard_type", str, "vehicle, pedestrian, obstacle, or none in a catch trial", None, nullable=False),
    Measure("kind", str, "takeover, catch (a TOR without a hazard) or no_alarm (a hazard without a TOR)", None),
    Measure("condition", str, "The cue condition, if the study has any", None),
    Measure(
        "ndrt",
        str,
        "The non-driving task at the cue: the last instructed, unless corrected",
        measure_ndrt,
        nullable=False,
    ),
    Measure("ndrt_planned", str, "The non-driving task that the design assigned", None, nullable=False),
    Measure("ndrt_automatic", str, "ndrt as instructed, without a correction", describe_corrections),
    Measure(
        "ndrt_corrected",
        bool,
        "True if the experimenter corrected the task or its span",
        describe_corrections,
        nullable=False,
    ),
    Measure(
        "ndrt_s",
        float,
        "Time from the start of the non-driving task to the cue",
        measure_ndrt,
        Reporting(title="Time in the NDRT before the cue", unit="s", decimals=0, table="timing"),
    ),
    Measure(
        "since_previous_trial_s",
        float,
        "Time to the cue from the end of the last trial, manual driving (plus 5 s), pause or baseline",
        compute_undisturbed_s,
    ),
    Measure("status", str, "ok, premature, no_takeover, aborted, skipped or damaged", None, nullable=False),
    Measure(
        "excluded",
        bool,
        "True if the trial is left out of the analysis: by the experimenter, or for bad timing or damaged data",
        decide_exclusion,
        nullable=False,
    ),
    Measure("exclusion_reason", str, "Why the trial is excluded", decide_exclusion),
    Measure(
        "exclusion_corrected",
        bool,
        "True if the experimenter excluded or included the trial",
        describe_corrections,
        nullable=False,
    ),
    Measure("pause_count", int, "Number of pauses during the attempt, except those for a rating", None),
    Measure("paused_s", float, "The total duration of those pauses; empty if the recording ends in one", None),
    Measure("note_count", int, "Number of the experimenter's notes on the trial, in any attempt", None, nullable=False),
)

RESPONSE_MEASURES = (
    Measure(
        "tot_s",
        float,
        "Takeover time, from the first stage's earliest cue to disengagement, unless corrected; only for status ok",
        measure_response,
        Reporting(title="TOT", unit="s", test_section="performance", log_transform=True, outcome_name="log_tot"),
    ),
    Measure("tot_automatic_s", float, "tot_s as recorded, without a correction", measure_response),
    Measure("tot_corrected", bool, "True if the experimenter corrected tot_s", describe_corrections, nullable=False),
    Measure("tot_correction_reason", str, "Why tot_s was corrected", describe_corrections),
    Measure("tot_censored_s", float, "For status no_takeover: TOT is longer than this", measure_response),
    Measure(
        "response_time_s",
        float,
        "tot_s, which counts from the failure's onset if there is no alarm, or else tot_censored_s",
        measure_response,
        Reporting(
            title="Response time",
            unit="s",
            table=None,
            needs_takeover=False,
            log_transform=True,
            censored_by="response_censored",
            outcome_name="log_response_time",
        ),
    ),
    Measure(
        "response_censored",
        bool,
        "True if the driver had not responded by response_time_s",
        measure_response,
        Reporting(title="Non-response", table=None, needs_takeover=False),
    ),
    Measure("tot_class", str, "fast, normal or slow, by labeling.tot_cutoffs_s", None),
    Measure("tot_fast_below_s", float, "The lower cut-off of tot_class", None),
    Measure("tot_slow_above_s", float, "The upper cut-off of tot_class", None),
    Measure("tot_class_quartiles", str, "The TOT class by the study's quartiles", None),
    Measure("tot_class_median", str, "fast or slow, by the study's median", None),
    Measure("tot_class_absolute", str, "The TOT class by 1 s and 2 s", None),
    Measure("tot_class_20_40_40", str, "The TOT class by the study's 20th and 60th percentiles", None),
    Measure("tot_class_paper", str, "The TOT class by 0.93 s and 1.93 s", None),
    Measure("takeover_by", str, "button, brake, steer or throttle", measure_response),
    Measure("takeover_by_automatic", str, "takeover_by as recorded, without a correction", measure_response),
    Measure("first_button_s", float, "Time from the cue to the first button press during `on`", measure_response),
    Measure("first_brake_s", float, "Time from the cue to the brake's threshold during `on`", measure_response),
    Measure("first_steer_s", float, "Time from the cue to the wheel's threshold during `on`", measure_response),
    Measure(
        "action",
        str,
        "steer if the driver got over 1 m from the lane's centre during `on`, otherwise brake if they braked",
        measure_kinematics,
    ),
    Measure(
        "manoeuvre",
        str,
        "reverse, brake_and_steer, steer, brake or none; braking is 1 m/s² or more with the pedal pressed",
        measure_kinematics,
    ),
)

SAFETY_MEASURES = (
    Measure(
        "min_act_s",
        float,
        "Minimum `act` during `on`, over all targets and the frames on a collision course",
        measure_kinematics,
        Reporting(
            title="minACT",
            unit="s",
            cap=ACT_CAP_S,
            test_section="performance",
            outcome_name="min_act",
            methods_text="minACT was the least anticipated collision time to the hazard and the other vehicles, "
            f"from the first cue to handing back, over the frames on a collision course, capped at {ACT_CAP_S:g} s.",
        ),
    ),
    Measure(
        "min_act_paper_s",
        float,
        "Minimum `act_must` in all frames of `on`. Not comparable with the paper's minACT",
        measure_kinematics,
    ),
    *(
        Measure(f"{prefix}_{target}_s", float, f"{prefix}_s for {target} alone", measure_kinematics)
        for prefix in ("min_act", "min_act_paper")
        for target in TARGETS
    ),
    Measure(
        "min_ttc_s",
        float,
        "Minimum `ttc` during `on`, over all targets. Like all of ACT and TTC, without the automation's braking",
        measure_kinematics,
        Reporting(
            title="minTTC",
            unit="s",
            cap=ACT_CAP_S,
            table="driving",
            test_section="performance",
            methods_text="minTTC was the least time to collision from the first cue to handing back, "
            f"capped at {ACT_CAP_S:g} s.",
        ),
    ),
    Measure("min_ttc_hazard_s", float, "min_ttc_s for hazard alone", measure_kinematics),
    Measure(
        "time_exposed_s",
        float,
        "Time during `on` with `act` under labeling.act_threshold_s, on a collision course",
        measure_kinematics,
    ),
    Measure(
        "time_integrated_s2", float, "The integral of the threshold minus `act` over time_exposed_s", measure_kinematics
    ),
    Measure(
        "tlc_at_failure_s",
        float,
        "Time to lane crossing at the onset of a steering failure, from the car's recorded drift",
        measure_time_to_lane_crossing,
        Reporting(title="Time to lane crossing at the failure", unit="s", table="timing"),
    ),
    Measure(
        "tlc_at_takeover_s",
        float,
        "Time to lane crossing at the takeover in a steering failure; negative after the crossing",
        measure_time_to_lane_crossing,
        Reporting(title="TLC at the takeover", unit="s", table="driving"),
    ),
)

DRIVING_MEASURES = (
    Measure(
        "manual_s",
        float,
        "Time under the driver's control during `on`, which the columns up to stabilise_s cover",
        measure_kinematics,
    ),
    Measure(
        "peak_braking_mps2",
        float,
        "Maximum deceleration, before any contact",
        measure_kinematics,
        Reporting(title="Peak braking", unit="m/s²", decimals=1, table="driving", test_section="performance"),
    ),
    Measure(
        "peak_lateral_mps2",
        float,
        "Maximum lateral acceleration, before any contact",
        measure_kinematics,
        Reporting(title="Peak lateral", unit="m/s²", decimals=1, table="driving", test_section="performance"),
    ),
    Measure(
        "peak_lateral_relative_mps2",
        float,
        "Maximum acceleration across the lanes: peak_lateral_mps2 without the part that follows the road's bend",
        measure_kinematics,
    ),
    Measure("peak_accel_mps2", float, "Maximum magnitude of the acceleration, in any direction", measure_kinematics),
    Measure("peak_jerk_mps3", float, "Maximum rate of change of the acceleration", measure_kinematics),
    Measure("max_offset_m", float, "Maximum distance from the lane's centre", measure_kinematics),
    Measure(
        "sd_offset_m",
        float,
        "Standard deviation of the offset from the lane's centre, lane changes included",
        measure_kinematics,
    ),
    Measure(
        "sdlp_m",
        float,
        "Standard deviation of lane position (SAE J2944), over lane_keeping_s",
        measure_kinematics,
        Reporting(
            title="SDLP",
            unit="m",
            decimals=3,
            table="driving",
            test_section="performance",
            methods_text="The standard deviation of lane position (SDLP, SAE J2944) covered manual lane keeping.",
        ),
    ),
    Measure(
        "lane_keeping_s",
        float,
        "The part of manual_s without standing, reversing, lane changes and the evasive swerve",
        measure_kinematics,
    ),
    Measure(
        "steering_reversals",
        float,
        "Number of the unfiltered wheel's changes of direction of labeling.reversal_deg or more",
        measure_kinematics,
    ),
    Measure(
        "steering_reversal_rate_per_min",
        float,
        "Steering wheel reversal rate (SAE J2944)",
        measure_kinematics,
        Reporting(
            title="Reversals",
            unit="1/min",
            decimals=1,
            table="driving",
            methods_text="The steering reversal rate (SAE J2944) covered manual driving.",
        ),
    ),
    Measure(
        "stabilise_s",
        float,
        "Time from the takeover until the car keeps within 0.5 m of a lane's centre for 2 s, moving steadily",
        measure_kinematics,
    ),
    Measure(
        "vehicle_sdlp_m",
        float,
        "sdlp_m of driver and lane centring together",
        measure_kinematics,
        Reporting(title="Vehicle's SDLP", unit="m", table=None),
    ),
    Measure(
        "vehicle_peak_lateral_mps2",
        float,
        "peak_lateral_mps2 of driver and lane centring together",
        measure_kinematics,
        Reporting(title="Vehicle's peak lateral acceleration", unit="m/s²", table=None),
    ),
    Measure(
        "vehicle_min_ttc_s",
        float,
        "min_ttc_s as the car moved, with the automation's braking",
        measure_kinematics,
        Reporting(title="Vehicle's minTTC", unit="s", cap=ACT_CAP_S, table=None),
    ),
    Measure(
        "automation_assisted",
        bool,
        "True if the automation braked because the TOR was unanswered, or was engaged on a collision course",
        measure_kinematics,
    ),
    Measure(
        "impossible_values",
        str,
        "Each physically impossible value with its limit; the measures that depend on it are empty",
        measure_kinematics,
    ),
    Measure("driving_missing_reason", str, "Why ACT, TTC or driving measures are empty", measure_kinematics),
    Measure(
        "collision",
        bool,
        "Whether the car hit anything between the cue and passing the hazard",
        measure_kinematics,
        Reporting(title="Collision", table=None, needs_takeover=False, test_section="performance"),
    ),
    Measure(
        "collision_or_assisted",
        bool,
        "True if collision or automation_assisted is: the driver did not avoid the hazard alone",
        measure_kinematics,
        Reporting(title="Collision or automatic braking", table=None, needs_takeover=False),
    ),
    Measure("collision_s", float, "Simulated time from the cue to the collision", measure_kinematics),
    Measure("collision_speed_kmh", float, "The car's speed just before the collision", measure_kinematics),
    Measure(
        "later_collision",
        bool,
        "Whether the car hit anything after passing the hazard, before the trial's end",
        measure_kinematics,
    ),
)

RATING_REPORTING = {
    (scale, "on"): Reporting(
        title=scale.title(), decimals=1, rating_range=(1, 9), test_section="ratings", outcome_name=scale
    )
    for scale in SCALES
}
RATING_MEASURES = (
    *(
        Measure(
            f"{scale}_{phase}",
            float,
            f"Rated {scale} of the `{phase}` phase, 1 to 9",
            read_emotion_ratings,
            RATING_REPORTING.get((scale, phase)),
        )
        for scale in SCALES
        for phase in PHASES
    ),
    *(
        Measure(
            f"{scale}_{phase}_class",
            str,
            f"{scale}_{phase} as low (1-3), neutral (4-6) or high (7-9)",
            read_emotion_ratings,
        )
        for scale in SCALES
        for phase in PHASES
    ),
    *(
        Measure(
            f"{scale}_{phase}_in_situ",
            float,
            f"{scale}_{phase} as rated in the pause after the trial",
            read_emotion_ratings,
        )
        for scale in SCALES
        for phase in PHASES
    ),
)

PHYSIOLOGY_MEASURES = (
    Measure(
        "hr_bpm",
        float,
        "Heart rate from PPG, or else ECG, in the window before the cue, if that is 10 s or more",
        measure_physiology,
        Reporting(title="HR", unit="bpm", decimals=0),
    ),
    Measure("rmssd_ms", float, "RMSSD in the window before the cue, if that is 30 s or more", measure_physiology),
    Measure("sdnn_ms", float, "SDNN in the window before the cue, if that is 60 s", measure_physiology),
    Measure(
        "pulse_quality",
        float,
        "Quality of the PPG or ECG, 0 to 1; unreliable values are left empty",
        measure_physiology,
    ),
    Measure(
        "physiology_window_s",
        float,
        "Length of the window before the cue: at most 60 s, ndrt_s and since_previous_trial_s, with no gap over 2 s",
        measure_physiology,
        Reporting(title="Window for heart rate before the cue", unit="s", decimals=0, table="timing"),
    ),
    Measure("physiology_missing_reason", str, "Why hr_bpm, rmssd_ms or sdnn_ms is empty", measure_physiology),
)

TIMING_MEASURES = (
    Measure(
        "speed_at_tor_kmh",
        float,
        "The car's speed at the TOR's cue, even if a monitoring request came first",
        measure_kinematics,
        Reporting(title="Speed at the TOR", unit="km/h", decimals=1, table="timing"),
    ),
    Measure(
        "text_lag_s",
        float,
        "Time from the earliest cue to the display flip that showed the cue on the screen",
        measure_response,
        Reporting(title="From the beep to the text", unit="ms", decimals=1, scale=1000, table="timing"),
    ),
    Measure(
        "cue_delay_s",
        float,
        "Time from the TOR being due to the earliest cue, the audio lag included",
        measure_response,
        Reporting(title="From the TOR being due to its cue", unit="ms", decimals=1, scale=1000, table="timing"),
    ),
    Measure(
        "real_time_ratio",
        float,
        "Simulated time over wall time during `on`; 1 when the rig keeps up",
        measure_timing,
        Reporting(title="Simulated time over real time", decimals=3, table="timing"),
    ),
    Measure(
        "slowest_tick_s",
        float,
        "The longest time between two ticks during `on`; 1 / simulation.tick_hz on an ideal rig",
        measure_timing,
        Reporting(title="Slowest tick during the takeover", unit="ms", decimals=0, scale=1000, table="timing"),
    ),
    Measure(
        "timing_disturbed",
        bool,
        "True if a stall or a late cue moved the cue or the takeover by over half a tick",
        measure_timing,
    ),
    Measure(
        "timing_fault",
        str,
        "The bad timing that excludes the trial, unless the experimenter includes it",
        find_timing_fault,
    ),
    Measure(
        "audio_lag_s",
        float,
        "The measured or stated lag that is added to a sound's play call; 0 unless a sound leads, empty if unknown",
        measure_response,
    ),
    Measure("on_s", float, "Duration of the `on` phase", measure_response),
    Measure("after_s", float, "Duration of the `after` phase", measure_response),
)

RUN_MEASURES = (
    Measure("run", str, "The directory in raw/ that holds the attempt", None),
    Measure("tor_time_s", float, "The earliest cue's onset on the run's clock", measure_response),
    Measure("simulator", str, "The run's simulator", None, nullable=False),
    Measure("pilot", bool, "True for a pilot session, which is not analysed", None, nullable=False),
    Measure("dropout", bool, "True if the participant dropped out", None, nullable=False),
    Measure("synthetic", bool, "True for a virtual participant", None, nullable=False),
)

# Empty unless the study's protocol has them.
PROTOCOL_MEASURES = (
    Measure(
        "cue_choice",
        str,
        "The adaptive cue that was given; `usual` if none applied, `unknown` without a prediction",
        measure_response,
    ),
    Measure(
        "task_items",
        float,
        "Number of questions asked, numbers counted or SuRT responses, up to the cue",
        score_cognitive_task,
    ),
    Measure(
        "task_accuracy",
        float,
        "The fraction of task_items that were correct; empty if no answer was entered",
        score_cognitive_task,
        Reporting(title="Task: right", unit="%", decimals=0, scale=100, needs_takeover=False),
    ),
    Measure(
        "task_response_s",
        float,
        "Median time from a question to its correct answer, from one number to the next, or of a correct SuRT response",
        score_cognitive_task,
        Reporting(title="Task: time", unit="s", needs_takeover=False),
    ),
    Measure(
        "kss",
        float,
        "Sleepiness before the TOR, 1 to 9, from the survey after the trial",
        read_kss,
        Reporting(
            title="KSS",
            decimals=1,
            rating_range=(1, 9),
            needs_takeover=False,
            test_section="sleepiness",
            methods_text="After each takeover, drivers rated their sleepiness before it on the Karolinska Sleepiness "
            "Scale.",
        ),
    ),
    Measure("lab", str, "The data set that an imported or virtual participant belongs to", None),
)

BUILTIN_MEASURES = (
    *TRIAL_MEASURES,
    *RESPONSE_MEASURES,
    *REQUEST_MEASURES,
    *SAFETY_MEASURES,
    *TRAFFIC_MEASURES,
    *DRIVING_MEASURES,
    *LANE_CENTRING_MEASURES,
    *RATING_MEASURES,
    *PHYSIOLOGY_MEASURES,
    *PHASE_PHYSIOLOGY_MEASURES,
    *TIMING_MEASURES,
    *FIRST_SIGHT_MEASURES,
    *FIRST_GLANCE_MEASURES,
    *HANDS_MEASURES,
    *GAZE_MEASURES,
    *RUN_MEASURES,
    *PROTOCOL_MEASURES,
)
