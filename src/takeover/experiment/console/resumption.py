"""Tells the experimenter where a resumed visit continues, and what resuming it changes."""

from takeover.experiment.visit.enrollment import get_design_indices, is_dropout
from takeover.experiment.visit.visit import Visit
from takeover.study.directory import Study


def describe_resumption(study: Study, visit: Visit) -> str | None:
    """Return None for a new visit."""
    runs = study.list_runs(visit.participant)
    if not runs:
        return None
    step = visit.steps[0]
    text = f"This visit resumes after {runs[-1].path.name}, at the step {step.name}"
    trials = [trial for drive in visit.drives for trial in drive.trials]
    if trials and trials[0].drive == step.name:
        text += f", with trial {trials[0].trial} ({trials[0].scenario}, attempt {trials[0].attempt})"
    return f"{text}. Trials left: {len(trials)} of {len(visit.trials)}."


def describe_dropout(study: Study, visit: Visit) -> str | None:
    """Return None unless the participant is marked as a dropout."""
    if not is_dropout(study, visit.participant):
        return None
    text = f"{visit.participant} is marked as a dropout. Continuing removes the mark."
    indices = get_design_indices(study, visit.synthetic, pilot=visit.pilot)
    if holders := [name for name, index in indices.items() if index == visit.design_index]:
        text += f" Design index {visit.design_index} has since gone to {', '.join(holders)}, and would be used twice."
    return f"{text} To keep the mark, end the session now."
