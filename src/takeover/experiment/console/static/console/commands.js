// Sends the experimenter's commands and notes, and shows whether the rig has accepted each.
import { ApiError, createRequestId, fetchJson, getElement, sleep } from "/shared/page.js";

// A command is not queued for later: by then it might apply to another situation.
const MAX_SEND_COUNT = 3;
const RETRY_INTERVAL_MS = 300;
const UNCONFIRMED_MESSAGE = "Not confirmed: the rig does not answer. Check the state before you try again.";

/**
 * Show the result of the latest command, until the next one.
 * @param {"pending" | "accepted" | "refused"} kind
 */
export function showFeedback(kind, message) {
  const feedback = getElement("feedback");
  feedback.className = kind;
  feedback.dataset.time = new Date().toLocaleTimeString("en-GB");
  feedback.textContent = message;
}

/** Remove the result that `showFeedback` shows. */
export function clearFeedback() {
  const feedback = getElement("feedback");
  feedback.className = "";
  feedback.dataset.time = "";
  feedback.textContent = "";
}

/** Return the response, or null if there is none after `MAX_SEND_COUNT` requests. The server ignores duplicates. */
async function postWithRetries(path, body) {
  for (let count = 0; count < MAX_SEND_COUNT; count += 1) {
    try {
      const response = (await fetchJson(path, body)) ?? {};
      if (!response.is_pending) {
        return response;
      }
    } catch (error) {
      if (error instanceof ApiError) {
        throw error;
      }
    }
    await sleep(RETRY_INTERVAL_MS);
  }
  return null;
}

/**
 * POST `body`, and show the result.
 * @param {object} body Gets a new `request_id`, unless it has one.
 * @param {string} [acceptedMessage] Shown if the response has no `message`.
 * @returns {Promise<boolean>} Whether the rig has accepted the request.
 */
export async function submitRequest(path, body, acceptedMessage) {
  showFeedback("pending", "Sending…");
  try {
    const response = await postWithRetries(path, { request_id: createRequestId(), ...body });
    if (response) {
      showFeedback("accepted", response.message ?? acceptedMessage);
    } else {
      showFeedback("refused", UNCONFIRMED_MESSAGE);
    }
    return response !== null;
  } catch (error) {
    showFeedback("refused", `Refused: ${error.message}`);
    return false;
  }
}

/**
 * Send a command for the participant, run, step and trial of `state`.
 * @param {object} state The response of `api/state` that the experimenter saw.
 * @param {object} [parameters] The command's fields. They may name another `trial` and `attempt`.
 * @returns {Promise<boolean>} Whether the rig has accepted it.
 */
export function sendCommand(state, kind, parameters = {}) {
  const { participant, run, step, drive } = state;
  const command = { kind, step: step.name, trial: drive?.trial, attempt: drive?.attempt, ...parameters };
  return submitRequest("api/command", { participant, run, command });
}
