// The experimenter's console: polls the visit's state, and follows the participant's visit across restarts of the run.
import { ApiError, createRequestId, fetchJson, getElement, retryRequest, showError, sleep } from "/shared/page.js";
import { clearFeedback, sendCommand, submitRequest } from "./commands.js";
import { addKeyboardHandlers, releaseFocus } from "./keyboard.js";
import { pollLiveView } from "./live_view.js";
import { renderDisconnected, renderNotes, renderState } from "./render.js";

const POLL_INTERVAL_MS = 200;
const UNREACHABLE_MESSAGE =
  "The rig does not answer. Look at its terminal: all that was recorded is kept, and this page reconnects by itself.";

let setup = await retryRequest(() => fetchJson("api/setup"));
const { participant } = setup;
let state = {};
let course = { version: null };
let videoErrors = [];
let loadedProcessId = null;
let isConnected = false;
let unconfirmedNote = null;
let notePosition = null;

function renderErrors() {
  const messages = state.finished ? [] : [...state.blockers, ...state.warnings];
  // The alarm is only visual, because the participant hears the same speakers.
  getElement("error").classList.toggle("alarm", messages.length > 0 && state.running);
  showError(messages.join("\n"));
}

async function refreshNotes() {
  renderNotes(await fetchJson("api/notes"));
}

/** Fetch what is constant while the server's process runs. */
async function loadProcessData(newState) {
  setup = await fetchJson("api/setup");
  videoErrors = newState.step.step === "rig" ? await fetchJson("api/video-errors") : [];
  await refreshNotes();
  if (loadedProcessId !== null) {
    clearFeedback();
  }
  loadedProcessId = newState.process_id;
}

async function refreshState() {
  const newState = await fetchJson("api/state");
  if (!newState.step) {
    showError("");
    return; // The simulation process is still starting.
  }
  if (newState.participant !== participant) {
    throw new ApiError(`This page belongs to ${participant}, but the rig runs ${newState.participant}. Reload it.`);
  }
  if (newState.process_id !== loadedProcessId) {
    await loadProcessData(newState);
  }
  const mapVersion = `${newState.process_id} ${newState.maps}`;
  if (mapVersion !== course.version) {
    course = { version: mapVersion, ...(await fetchJson("api/map")) };
  }
  state = newState;
  isConnected = true;
  const sendStateCommand = (kind, parameters) => sendCommand(state, kind, parameters);
  renderState({ state, setup, videoErrors, sendCommand: sendStateCommand }, course);
  renderErrors();
}

function handlePollError(error) {
  const isApiError = error instanceof ApiError;
  if (!isApiError && !isNetworkError(error)) {
    reportError(error);
  }
  isConnected = false;
  renderDisconnected();
  if (isApiError) {
    showError(error.message);
  } else if (!state.finished) {
    showError(UNREACHABLE_MESSAGE);
  }
}

async function submitAbort(event) {
  event.preventDefault();
  const parameters = { reason: getElement("reason").value, dropout: getElement("dropout").checked };
  getElement("abort-dialog").close();
  if (await sendCommand(state, "abort", parameters)) {
    event.target.reset();
  }
}

/** Return the step, trial and attempt that the console shows. During an in-situ rating, it is the rated attempt. */
function getVisitPosition() {
  const [trial, attempt] = state.rating?.split("-").map(Number) ?? [state.drive?.trial, state.drive?.attempt];
  return { step: state.step?.name, trial, attempt };
}

/** A note belongs to the position at its first character, because the trial may end while it is typed. */
function updateNotePosition() {
  notePosition = getElement("note").value ? (notePosition ?? getVisitPosition()) : null;
}

/** The text stays in the field until it is stored. Submitting it again reuses the request id. */
async function submitNote(event) {
  event.preventDefault();
  const input = getElement("note");
  const text = input.value;
  if (unconfirmedNote?.text !== text) {
    unconfirmedNote = { text, request_id: createRequestId() };
  }
  const { run = null, may_store: mayStore } = state;
  const note = { ...unconfirmedNote, ...notePosition, participant, run };
  const savedMessage = note.trial ? `The note is saved with trial ${note.trial}.` : "The note is saved.";
  const message = mayStore ? savedMessage : "The note will be saved when recording starts.";
  releaseFocus(); // at once, or the next answer would extend the note
  if (await submitRequest("api/notes", note, message)) {
    unconfirmedNote = null;
    if (input.value === text) {
      input.value = "";
      notePosition = null;
    }
    await refreshNotes();
  }
}

/** The first click may have replaced the button with another, such as Pause with Resume. */
function ignoreDoubleClick(event) {
  if (event.detail > 1 && event.target.matches("button")) {
    event.preventDefault();
    event.stopPropagation();
    if (!getElement("abort-dialog").open) {
      releaseFocus();
    }
  }
}

function isNetworkError(error) {
  return error.name === "TimeoutError" || (error instanceof TypeError && /fetch|network|load/i.test(error.message));
}

getElement("study").textContent = setup.study;
getElement("abort").onclick = () => getElement("abort-dialog").showModal();
getElement("abort-cancel").onclick = () => getElement("abort-dialog").close();
getElement("abort-form").onsubmit = submitAbort;
getElement("note").oninput = updateNotePosition;
getElement("note-form").onsubmit = submitNote;
addEventListener("click", ignoreDoubleClick, { capture: true });
addKeyboardHandlers(() => ({ state, setup }));
pollLiveView(() => isConnected && !state.finished);

// Polling continues after any error, because a frozen console would look like a healthy one. It also continues after
// the visit's ending, because the same command may resume the visit.
while (true) {
  try {
    await refreshState();
  } catch (error) {
    handlePollError(error);
  }
  await sleep(POLL_INTERVAL_MS);
}
