"""The trials, runs and participants that the report's sections analyse."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from takeover.analysis.report.run_records import RunRecords, load_run_records
from takeover.analysis.settings import AnalysisSettings, load_analysis_settings
from takeover.analysis.statistics.factor_design import FactorDesign, create_factor_design
from takeover.experiment.config.session_config import load_session_config
from takeover.experiment.design.balance import compute_balance
from takeover.labeling.labels import Labels
from takeover.labeling.surveys import read_pre_drive_answers
from takeover.models.data.preprocessing import SURVEY_ITEMS
from takeover.recording.markers import MONITORING_STAGE, TOR_STAGE
from takeover.study.directory import Run, Study
from takeover.study.event_log import list_counted_runs

GENDER_ITEM = ("demographics", "gender")
TRAITS = tuple(item for _, item in SURVEY_ITEMS if item != "age")
SUBGROUP_FACTORS = ("gender", "age_group")
AGE_GROUP_CUTOFF = 30  # in years, as in the MUST paper
SPECIAL_TRIAL_KINDS = ("catch", "no_alarm")


@dataclass
class ReportData:
    """`labels` are those of one cohort. Each `*_trials` property is a subset of the rows of `labels.events`."""

    study: Study
    labels: Labels
    settings: AnalysisSettings = field(init=False)
    design: FactorDesign = field(init=False)

    def __post_init__(self) -> None:
        config = load_session_config(self.study)
        self.settings = load_analysis_settings(self.study, config.experiment.list_factors())
        self.design = create_factor_design(config, self.settings, self.labels.events.columns)

    @cached_property
    def included_trials(self) -> pd.DataFrame:
        """The trials that are not excluded, of any status and kind."""
        events = self.labels.events
        return events[~events["excluded"]]

    @cached_property
    def special_trials(self) -> pd.DataFrame:
        """The included catch and no-alarm trials."""
        return self.included_trials[self.included_trials["kind"].isin(SPECIAL_TRIAL_KINDS)]

    @cached_property
    def analyzable_trials(self) -> pd.DataFrame:
        """The usable trials that had both a hazard and a TOR."""
        return self.labels.usable_takeover_events

    @cached_property
    def hazard_trials(self) -> pd.DataFrame:
        """The usable trials that had a hazard, with or without a TOR."""
        trials = self.labels.usable_events
        return trials[trials["kind"] != "catch"]

    @cached_property
    def no_alarm_trials(self) -> pd.DataFrame:
        """The usable trials that had a hazard and no TOR."""
        return self.hazard_trials[self.hazard_trials["kind"] == "no_alarm"]

    @cached_property
    def no_alarm_comparison_trials(self) -> pd.DataFrame:
        """`no_alarm_trials`, and the trials with a TOR that differ from them only by the levels of a factor."""
        trials = self.hazard_trials[self.hazard_trials["scenario"].isin(self.no_alarm_trials["scenario"])]
        cells = trials.groupby(["scenario", *self.design.columns], dropna=False)
        return trials if cells["kind"].nunique().max() == 1 else self.no_alarm_trials

    @cached_property
    def takeover_trials(self) -> pd.DataFrame:
        """The analysable trials in which the driver took over."""
        return self.analyzable_trials[self.analyzable_trials["status"] == "ok"]

    @cached_property
    def main_trials(self) -> pd.DataFrame:
        """`analyzable_trials`, or `no_alarm_trials` in a study without any TOR."""
        return self.analyzable_trials if len(self.analyzable_trials) else self.no_alarm_trials

    @cached_property
    def main_takeover_trials(self) -> pd.DataFrame:
        return self.main_trials[self.main_trials["status"] == "ok"]

    @property
    def has_mixed_stages(self) -> bool:
        """Whether the planned interval from the start of TOT to the TOR differs between analysable trials."""
        stages = set(self.analyzable_trials["request_stages"].dropna())
        if stages != {f"{MONITORING_STAGE}+{TOR_STAGE}"}:
            return len(stages) > 1
        trials = self.run_records.trials
        return bool(trials.loc[trials["kind"] == "takeover", "monitoring_before_s"].nunique() > 1)

    @cached_property
    def time_origin(self) -> str:
        """The name of the event from which TOT counts, and at which the phase `before` ends."""
        has_monitoring = self.hazard_trials["request_stages"].dropna().astype(str).str.startswith(MONITORING_STAGE)
        if not has_monitoring.any():
            return "TOR"
        return "monitoring request" if has_monitoring.all() else "first request"

    @cached_property
    def unassisted_responses(self) -> pd.DataFrame:
        """The hazard trials with a takeover, no physically impossible value and no intervention by the automation."""
        trials = self.hazard_trials[self.hazard_trials["status"] == "ok"]
        return trials[trials["impossible_values"].isna() & ~trials["automation_assisted"].fillna(False)]

    @cached_property
    def unassisted_trials(self) -> pd.DataFrame:
        """Those of `unassisted_responses` that had a TOR."""
        return self.unassisted_responses[self.unassisted_responses["kind"] == "takeover"]

    @cached_property
    def presented_trials(self) -> pd.DataFrame:
        """The trials that reached their TOR, analysed or not, with the NDRT that the design assigned."""
        trials = self.labels.events.dropna(subset="tor_time_s")
        return trials.assign(ndrt=trials["ndrt_planned"])

    @property
    def is_imported(self) -> bool:
        return bool((self.labels.events["simulator"] == "imported").any())

    @property
    def is_synthetic(self) -> bool:
        return bool(self.labels.events["synthetic"].all())

    @cached_property
    def runs(self) -> list[Run]:
        """The participants' runs, without imported ones, oldest first."""
        participants = set(self.labels.events["participant"])
        return [run for run in list_counted_runs(self.study, self.is_synthetic) if run.participant in participants]

    @cached_property
    def run_records(self) -> RunRecords:
        """The recorded procedure of the trials that reached their TOR."""
        return load_run_records(self.runs, self.labels.events.dropna(subset="tor_time_s"), self.design.columns)

    @cached_property
    def balance(self) -> pd.DataFrame:
        return compute_balance(self.presented_trials, self.design.columns)

    @cached_property
    def participants(self) -> pd.DataFrame:
        """A row per participant: `SUBGROUP_FACTORS`, age and `TRAITS`, as answered before the first drive."""
        index = pd.Index(sorted(set(self.labels.events["participant"])), name="participant")
        answers = pd.DataFrame([read_pre_drive_answers(self.study, participant) for participant in index], index)
        columns = {item: answers.get((survey, item), np.nan) for survey, item in (GENDER_ITEM, *SURVEY_ITEMS)}
        table = pd.DataFrame(columns, index)
        numeric_columns = ["age", *TRAITS]
        table[numeric_columns] = table[numeric_columns].apply(pd.to_numeric, errors="coerce")
        is_younger = table["age"] < AGE_GROUP_CUTOFF
        age_groups = is_younger.map({True: f"under {AGE_GROUP_CUTOFF}", False: f"{AGE_GROUP_CUTOFF} or over"})
        return table.assign(age_group=age_groups.where(table["age"].notna()))
