// The forms that correct the open trial, and its history. Times are seconds from the TOR.
import {
  createElement,
  getElement,
  RequestQueue,
  readTabState,
  setChildren,
  showError,
  writeTabState,
} from "/shared/page.js";
import { formatNumber } from "./samples.js";

const FIELD_IDS_BY_FORM = {
  takeover: ["input", "tot", "takeover-reason"],
  hands: ["hands-on"],
  task: ["ndrt", "from", "to"],
  exclusion: ["reason"],
};
const DRAFTS_STATE_KEY = "drafts";
const TAKEOVER_METHODS = ["brake", "steer", "button", "throttle"];
const TOT_DECIMAL_COUNT = 3;
const SPAN_DECIMAL_COUNT = 2;
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function formatInput({ method, time_s: timeS }) {
  return `${method ?? "takeover"} at ${formatNumber(timeS, TOT_DECIMAL_COUNT)} s`;
}

function formatHandsOn(timeS) {
  return timeS === 0 ? "already at the cue" : `at ${formatNumber(timeS, TOT_DECIMAL_COUNT)} s`;
}

function formatHandsSummary({ hands_on_s: handsOnS, takeover }) {
  if (handsOnS === null) {
    return "0 if already on.";
  }
  const isLate = takeover?.method === "steer" && handsOnS > takeover.time_s;
  return `Coded: ${formatHandsOn(handsOnS)}${isLate ? ", which is after the driver steered" : ""}.`;
}

function isSameInput(first, second) {
  const formatKey = (input) => input && `${input.method} ${input.time_s.toFixed(TOT_DECIMAL_COUNT + 2)}`;
  return formatKey(first) === formatKey(second);
}

/** @param {object[]} history Has the entry that an undo refers to. */
function formatCorrection(correction, history) {
  const reason = correction.reason ? ` (${correction.reason})` : "";
  switch (correction.kind) {
    case "exclusion":
      return `${correction.excluded ? "Excluded" : "Included"}${reason}`;
    case "ndrt": {
      const [from, to] = [correction.from_s, correction.to_s].map((timeS) => formatNumber(timeS, SPAN_DECIMAL_COUNT));
      return `Task ${correction.ndrt} from ${from} to ${to} s`;
    }
    case "takeover": {
      const method = correction.takeover_by ? ` by ${correction.takeover_by}` : "";
      return `TOT ${correction.tot_s.toFixed(TOT_DECIMAL_COUNT)} s${method}${reason}`;
    }
    case "hands_on":
      return `Hands on ${formatHandsOn(correction.hands_on_s)}`;
    default: {
      const undone = history.find((entry) => entry.entry_id === correction.undoes);
      return `Undone: ${undone ? formatCorrection(undone.correction, history) : "an unknown entry"}`;
    }
  }
}

function formatTakeoverSummary({ entry, state }) {
  if (!state.can_correct_takeover) {
    return `No time to correct: the status is ${entry.status.replace("_", " ")}.`;
  }
  const automatic = `Automatic: ${formatInput(state.automatic_takeover)}.`;
  return state.takeover_reason === null ? automatic : `${automatic} Corrected: ${formatInput(state.takeover)}.`;
}

function formatExclusionSummary({ excluded, is_exclusion_decided: isDecided }) {
  if (excluded) {
    return isDecided ? "Excluded from the analysis." : "Excluded automatically, for its timing.";
  }
  return isDecided ? "Checked, and kept in the analysis." : "In the analysis.";
}

function formatInstructions(instructions) {
  const descriptions = instructions.map(({ time_s, ndrt, by }) => `${ndrt} at ${formatNumber(time_s, 1)} s (${by})`);
  return `Key log: ${descriptions.join(", ") || "no instruction"}`;
}

/** Return the options of #input. A value is an index into `inputs`, or else the method, if any, of another time. */
function createInputOptions({ inputs, automatic_takeover: automatic }) {
  const methods = automatic?.method ? TAKEOVER_METHODS : ["", ...TAKEOVER_METHODS];
  return [
    ...inputs.map((input, index) => {
      const suffix = isSameInput(input, automatic) ? " (automatic)" : "";
      return createElement("option", { value: index }, `${formatInput(input)}${suffix}`);
    }),
    ...methods.map((method) => createElement("option", { value: method }, `${method || "takeover"} at another time`)),
  ];
}

/** Return the value of each field, by its ID, for the stored `state`. */
function getStoredValues(state) {
  const inputIndex = state.inputs.findIndex((input) => isSameInput(input, state.takeover));
  return {
    input: inputIndex >= 0 ? inputIndex : (state.takeover?.method ?? ""),
    tot: state.takeover?.time_s.toFixed(TOT_DECIMAL_COUNT) ?? "",
    "takeover-reason": state.takeover_reason ?? "",
    "hands-on": state.hands_on_s?.toFixed(TOT_DECIMAL_COUNT) ?? "",
    ndrt: state.span.ndrt,
    from: state.span.from_s.toFixed(SPAN_DECIMAL_COUNT),
    to: state.span.to_s.toFixed(SPAN_DECIMAL_COUNT),
    reason: state.exclusion_reason ?? "",
  };
}

function canUndo(entry) {
  return !entry.is_undone && entry.correction.kind !== "undo";
}

/** The unsaved values of forms, by key. They outlast a reload, and a visit to another trial. */
class DraftStore {
  #draftsByKey = readTabState(DRAFTS_STATE_KEY) ?? {};

  get(key) {
    return this.#draftsByKey[key];
  }

  /** Store `values`, or delete the draft if they are undefined. */
  set(key, values) {
    this.#draftsByKey[key] = values;
    writeTabState(DRAFTS_STATE_KEY, this.#draftsByKey);
  }
}

/** Edits the trial of the last `showTrial`. A request names that trial, whichever is open when it is answered. */
export class CorrectionPanel {
  #queue = new RequestQueue("Waiting for the server. The correction will be sent when it is back.", {
    storageKey: `corrections:${location.pathname}`,
  });
  #drafts = new DraftStore();
  #pendingValuesByKey = new Map(); // the values of the forms, and the undos, whose request is unanswered
  #trial;
  #player;
  #onSaved;

  /** @param {(trial: object, response: object) => void} onSaved Called for each correction that was stored. */
  constructor(player, onSaved) {
    this.#player = player;
    this.#onSaved = onSaved;
    const submitHandlers = {
      takeover: () => this.#saveTakeover(),
      hands: () => this.#saveHandsOn(),
      task: () => this.#saveTask(),
      exclusion: () => this.#saveExclusion(true),
    };
    for (const [formId, submit] of Object.entries(submitHandlers)) {
      getElement(formId).oninput = () => this.#storeDraft(formId);
      getElement(formId).onsubmit = (event) => {
        event.preventDefault();
        submit();
      };
    }
    getElement("include").onclick = () => this.#saveExclusion(false);
    getElement("input").oninput = () => this.#selectInput();
    getElement("tot").oninput = () => {
      getElement("input").value = this.#getSelectedMethod();
    };
    for (const fieldId of ["tot", "hands-on", "from", "to"]) {
      getElement(`${fieldId}-cursor`).onclick = () => this.#copyCursorTo(fieldId);
    }
    // The second click of a double click would act on the state after the first one.
    document.querySelector("aside").addEventListener("click", ignoreRepeatedClick, { capture: true });
  }

  get hasPendingRequests() {
    return this.#pendingValuesByKey.size > 0;
  }

  /** Resolve when the corrections that an earlier page left unanswered have been sent. */
  async sendStoredRequests() {
    await this.#queue.waitUntilEmpty();
  }

  /** Show `trial`. A form with unsaved edits keeps them. */
  showTrial(trial) {
    const { state } = trial;
    this.#trial = trial;
    getElement("takeover-summary").textContent = formatTakeoverSummary(trial);
    getElement("takeover-fields").hidden = !state.can_correct_takeover;
    getElement("hands-summary").textContent = formatHandsSummary(state);
    getElement("instructions").textContent = formatInstructions(trial.detail.instructions);
    getElement("exclusion-summary").textContent = formatExclusionSummary(state);
    getElement("include").textContent = state.excluded ? "Include again" : "Keep";
    setChildren("input", createInputOptions(state));
    setChildren(
      "ndrt",
      state.ndrts.map((name) => createElement("option", { value: name }, name)),
    );
    const storedValues = getStoredValues(state);
    for (const [formId, fieldIds] of Object.entries(FIELD_IDS_BY_FORM)) {
      const key = this.#getKey(formId);
      const values = this.#drafts.get(key) ?? this.#pendingValuesByKey.get(key) ?? storedValues;
      for (const field of fieldIds.map(getElement)) {
        if (field.value !== String(values[field.id])) {
          field.value = values[field.id]; // An assignment would also move the caret, and erase an incomplete number.
        }
      }
    }
    getElement("no-history").hidden = state.history.length > 0;
    setChildren(
      "history",
      state.history.toReversed().map((entry) => this.#createHistoryItem(entry)),
    );
    this.#updateButtons();
  }

  undoLastCorrection() {
    const entry = this.#trial.state.history.findLast(canUndo);
    if (entry) {
      this.#undo(entry);
    } else {
      showError("This trial has no correction to undo.");
    }
  }

  #getKey(name) {
    return `${this.#trial.path} ${this.#trial.state.run_digest} ${name}`;
  }

  #readValues(formId) {
    return Object.fromEntries((FIELD_IDS_BY_FORM[formId] ?? []).map((id) => [id, getElement(id).value]));
  }

  #storeDraft(formId) {
    this.#drafts.set(this.#getKey(formId), this.#readValues(formId));
    this.#updateButtons();
  }

  #updateButtons() {
    const { excluded, is_exclusion_decided: isDecided } = this.#trial.state;
    const hasDraft = (formId) => Boolean(this.#drafts.get(this.#getKey(formId)));
    const isExclusionPending = this.#pendingValuesByKey.has(this.#getKey("exclusion"));
    for (const formId of Object.keys(FIELD_IDS_BY_FORM)) {
      getElement(formId).classList.toggle("has-draft", hasDraft(formId));
    }
    for (const formId of ["takeover", "hands", "task"]) {
      getElement(`save-${formId}`).disabled = !hasDraft(formId) || this.#pendingValuesByKey.has(this.#getKey(formId));
    }
    getElement("exclude").disabled = isExclusionPending || (excluded && isDecided && !hasDraft("exclusion"));
    getElement("include").disabled = isExclusionPending || (!excluded && isDecided);
  }

  #createHistoryItem(entry) {
    return createElement(
      "li",
      { class: entry.is_undone && "undone", "data-entry-id": entry.entry_id },
      createElement(
        "div",
        {},
        createElement("span", {}, formatCorrection(entry.correction, this.#trial.state.history)),
        entry.wall_clock && createElement("time", {}, TIME_FORMAT.format(new Date(entry.wall_clock))),
      ),
      canUndo(entry) && createElement("button", { onclick: () => this.#undo(entry) }, "Undo"),
    );
  }

  #getSelectedInput() {
    return this.#trial.state.inputs[getElement("input").value];
  }

  /** Return the method of the selected option, or "" if it names none. */
  #getSelectedMethod() {
    const input = this.#getSelectedInput();
    return input ? (input.method ?? "") : getElement("input").value;
  }

  #selectInput() {
    const input = this.#getSelectedInput();
    if (input) {
      getElement("tot").value = input.time_s.toFixed(TOT_DECIMAL_COUNT);
      this.#player.seekTo(input.time_s);
    }
  }

  #copyCursorTo(fieldId) {
    const field = getElement(fieldId);
    field.value = this.#player.cursorS.toFixed(field.form.id === "task" ? SPAN_DECIMAL_COUNT : TOT_DECIMAL_COUNT);
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  #saveTakeover() {
    const input = this.#getSelectedInput();
    this.#saveCorrection("takeover", {
      kind: "takeover",
      tot_s: input?.time_s ?? getElement("tot").valueAsNumber,
      takeover_by: this.#getSelectedMethod() || null,
      reason: getElement("takeover-reason").value,
    });
  }

  #saveHandsOn() {
    this.#saveCorrection("hands", { kind: "hands_on", hands_on_s: getElement("hands-on").valueAsNumber });
  }

  #saveTask() {
    this.#saveCorrection("task", {
      kind: "ndrt",
      ndrt: getElement("ndrt").value,
      from_s: getElement("from").valueAsNumber,
      to_s: getElement("to").valueAsNumber,
    });
  }

  #saveExclusion(excluded) {
    const isReasonRelevant = excluded || this.#drafts.get(this.#getKey("exclusion"));
    const reason = isReasonRelevant ? getElement("reason").value : "";
    this.#saveCorrection("exclusion", { kind: "exclusion", excluded, reason });
  }

  #undo(entry) {
    this.#saveCorrection(`undo ${entry.entry_id}`, { kind: "undo", undoes: entry.entry_id });
  }

  /** @param {string} name The form's ID, or a name for an undo. Only one request per name and trial is in progress. */
  async #saveCorrection(name, correction) {
    const trial = this.#trial;
    const key = this.#getKey(name);
    if (this.#pendingValuesByKey.has(key)) {
      return;
    }
    const draft = this.#drafts.get(key);
    const trialName = `${trial.trialList.participant}, trial ${trial.entry.trial}`;
    this.#pendingValuesByKey.set(key, this.#readValues(name));
    this.#drafts.set(key, undefined); // The queue stores it from here on.
    this.#updateButtons();
    showError("");
    getElement("status").textContent = "Saving…";
    try {
      const body = { run_digest: trial.state.run_digest, correction };
      const response = await this.#queue
        .send(`${trial.path}/corrections`, body)
        .finally(() => this.#pendingValuesByKey.delete(key));
      this.#onSaved(trial, response);
      if (key === this.#getKey(name) && !this.#drafts.get(key) && document.activeElement.form?.id === name) {
        document.activeElement.blur(); // The shortcuts are off while a field has the focus.
      }
      getElement("status").textContent = `Saved: ${trialName}. ${formatCorrection(correction, response.state.history)}`;
    } catch (error) {
      this.#drafts.set(key, this.#drafts.get(key) ?? draft);
      this.showTrial(this.#trial);
      getElement("status").textContent = "";
      showError(`Not saved: ${trialName}. ${error.message}`);
    }
  }
}

function ignoreRepeatedClick(event) {
  if (event.detail > 1 && event.target.matches("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}
