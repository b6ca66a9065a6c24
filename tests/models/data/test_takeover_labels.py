from dataclasses import replace

import numpy as np

from support.studies import extract_stored_study
from takeover.models.data.builder import DatasetRequest
from takeover.models.data.takeover_dataset import build_takeover_dataset
from takeover.models.registry import get_preset
from takeover.workflows.context import open_study


def test_labels_omit_other_request_stages_and_the_automations_braking(tmp_path):
    context = open_study(extract_stored_study(tmp_path, "study"))
    labels = context.load_cohort()
    events = labels.events.set_index("participant", drop=False).rename_axis(None)
    events.loc["V01", "planned_tor_onset_s"] = 7.0
    events.loc["V02", ["automation_assisted", "fallback_s"]] = [True, 1.1]
    request = DatasetRequest(context.study, replace(labels, events=events), context.models, get_preset("must", "short"))
    dataset = build_takeover_dataset(request)
    rows = dataset.index.reset_index().query("moment == 'before'").set_index("participant")["index"]
    rows = rows[["V01", "V02", "V03"]].to_numpy()
    assert np.isfinite(dataset.labels["tot_s"][rows, 0]).tolist() == [False, True, True]
    assert np.isfinite(dataset.labels["act"][rows]).sum(axis=1).tolist() == [0, 4, 20]
