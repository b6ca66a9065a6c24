// Loads trials. A trial is `{path, trialList, entry, detail, state}`, where `path` names its participant, run, number
// and attempt in the API.
import { fetchJson } from "/shared/page.js";

/** Selectors of `fetchTrial`, which choose among the entries that can be opened. */
export const selectFirst = (entries) => entries.at(0);
export const selectLast = (entries) => entries.at(-1);
export const selectNumber = (number) => (entries) => entries.find(({ trial }) => trial === number);

function getParticipantPath(participant) {
  return `api/participants/${encodeURIComponent(participant)}`;
}

function listOpenableEntries(trialList) {
  return trialList.trials.filter((entry) => entry.reached_tor);
}

/** Return the trial without `detail` and `state`. It has only `trialList` if `selectEntry` finds nothing. */
async function locateTrial({ participant, selectEntry }) {
  const participantPath = getParticipantPath(participant);
  const trialList = await fetchJson(participantPath);
  const entry = selectEntry(listOpenableEntries(trialList));
  const path = entry && `${participantPath}/runs/${entry.run}/trials/${entry.trial}/attempts/${entry.attempt}`;
  return { path, trialList, entry };
}

/**
 * Return the trial at `target`. It has only `trialList` if the participant has no such trial.
 * @param {{participant: string, selectEntry: (entries: object[]) => ?object}} target
 */
export async function fetchTrial(target) {
  const trial = await locateTrial(target);
  if (trial.path) {
    [trial.detail, trial.state] = await Promise.all([fetchJson(trial.path), fetchJson(`${trial.path}/state`)]);
  }
  return trial;
}

/** Return the target after `trial` if `direction` is 1, or before it if it is -1. Null at an end of the study. */
export function findAdjacentTarget({ trialList, entry }, direction) {
  const entries = listOpenableEntries(trialList);
  const adjacent = entry && entries[entries.findIndex(({ trial }) => trial === entry.trial) + direction];
  if (adjacent) {
    return { participant: trialList.participant, selectEntry: selectNumber(adjacent.trial) };
  }
  const participant = direction > 0 ? trialList.next_participant : trialList.previous_participant;
  return participant && { participant, selectEntry: direction > 0 ? selectFirst : selectLast };
}

/** Have the server cache the trial after `trial`, and the next participant's recording. */
export async function prefetchAfter(trial) {
  const target = findAdjacentTarget(trial, 1);
  const nextParticipant = trial.trialList.next_participant;
  try {
    const path = target && (await locateTrial(target)).path;
    if (path) {
      await Promise.all([fetch(path).then((response) => response.arrayBuffer()), fetchJson(`${path}/state`)]);
    }
    if (nextParticipant && nextParticipant !== target.participant) {
      await fetchJson(getParticipantPath(nextParticipant));
    }
  } catch {
    // The error is shown if that trial is opened.
  }
}
