// The study's overview: polls the server, and renders the queue of trials and the handover dialog.

import {
  ApiError,
  createElement,
  fetchJson,
  getElement,
  setChildren,
  showConnectionState,
  showError,
  sleep,
} from "/shared/page.js";
import { createTag, createTrialUrl, renderDesign, renderParticipants, renderTotals } from "./tables.js";

const POLL_INTERVAL_MS = 5000;
const UPDATE_POLL_INTERVAL_MS = 700; // while a participant is being labelled, or the server is unreachable
const FLAG_TITLES = { fast_takeover: "Too fast", timing: "Timing", value: "Value", repeat: "Repeat", note: "Note" };

let overview = null;
let renderedJson = "";
let latestRequestNumber = 0;
let loadError = "";

function createQueueItem(entry) {
  const title = `${entry.participant}, trial ${entry.trial}`;
  const decision = entry.is_excluded ? "Excluded" : "Kept";
  return createElement(
    "li",
    { class: !entry.needs_review && "decided" },
    createElement(
      "div",
      {},
      createElement(
        "a",
        { id: `trial-${entry.participant}-${entry.trial}`, href: createTrialUrl(entry.participant, entry.trial) },
        title,
      ),
      createElement("span", { class: "muted" }, ` · ${entry.scenario}`),
      entry.flags.map((flag) => createElement("div", {}, createTag(FLAG_TITLES[flag.kind] ?? flag.kind), flag.message)),
    ),
    entry.needs_review ? entry.is_excluded && createTag("Excluded automatically") : createTag(decision),
  );
}

function renderQueue() {
  const kind = getElement("flag-filter").value;
  const entries = overview.queue
    .filter((entry) => getElement("show-decided").checked || entry.needs_review)
    .filter((entry) => !kind || entry.flags.some((flag) => flag.kind === kind));
  const emptyText = kind ? "No trial has this reason." : "No trial is waiting to be checked.";
  setChildren(
    "queue",
    entries.length ? entries.map(createQueueItem) : createElement("li", { class: "muted" }, emptyText),
  );
}

function createNetworkLink({ url, qr_code: qrCode }) {
  return createElement(
    "figure",
    {},
    createElement("img", { src: qrCode, alt: "QR code of the link" }),
    createElement("figcaption", {}, url),
  );
}

async function showHandover(participant) {
  try {
    const links = await fetchJson(`api/participants/${encodeURIComponent(participant)}/links`);
    showError("");
    getElement("handover-title").textContent = `${participant}'s rating page`;
    const instruction = links.network_links.length
      ? `Scan the code with the tablet. The link opens only ${participant}'s clips, and stays valid after a restart.`
      : "For a QR code, connect this computer to the tablet's network and start `takeover review` with --tablet.";
    setChildren(
      "handover-links",
      createElement("p", {}, instruction),
      links.network_links.map(createNetworkLink),
      createElement("p", {}, createElement("a", { href: links.local_url, target: "_blank" }, "Open on this computer")),
    );
    getElement("handover").showModal();
  } catch (error) {
    showError(error instanceof ApiError ? error.message : "The server does not answer. Start `takeover review` again.");
  }
}

function countUpdatingParticipants() {
  return overview.participants.filter((row) => row.freshness === "updating").length;
}

function renderPage() {
  const focusedId = document.activeElement?.id;
  const updatingCount = countUpdatingParticipants();
  document.title = `${overview.study}: overview`;
  getElement("study").textContent = overview.study;
  getElement("status").textContent = updatingCount
    ? `Labelling ${updatingCount} of ${overview.participants.length} participants. The totals may change.`
    : "";
  renderTotals(overview, overview.queue.filter((entry) => entry.needs_review).length);
  renderQueue();
  renderParticipants(overview, showHandover);
  renderDesign(overview);
  const main = document.querySelector("main");
  main.hidden = false;
  main.ariaBusy = String(updatingCount > 0);
  if (focusedId) {
    getElement(focusedId)?.focus({ preventScroll: true });
  }
}

/** Fetch and render the overview. Resolves to whether the server answered. */
async function refreshOverview() {
  const requestNumber = ++latestRequestNumber;
  let response;
  try {
    response = await fetchJson("api/overview");
  } catch (error) {
    const isRefusal = error instanceof ApiError;
    showConnectionState(isRefusal ? "" : "The server does not answer, so this page may be out of date. Reconnecting…");
    if (isRefusal) {
      loadError = error.message;
      showError(loadError);
    }
    return isRefusal;
  }
  showConnectionState("");
  if (loadError) {
    loadError = "";
    showError("");
  }
  const json = JSON.stringify(response);
  if (requestNumber === latestRequestNumber && json !== renderedJson) {
    overview = response;
    renderedJson = json;
    renderPage();
  }
  return true;
}

async function pollOverview() {
  while (true) {
    const hasAnswered = (document.hidden && overview !== null) || (await refreshOverview());
    const isSettled = hasAnswered && !(overview && countUpdatingParticipants());
    await sleep(isSettled ? POLL_INTERVAL_MS : UPDATE_POLL_INTERVAL_MS);
  }
}

setChildren(
  "flag-filter",
  Object.entries({ "": "All reasons", ...FLAG_TITLES }).map(([value, title]) =>
    createElement("option", { value }, title),
  ),
);
for (const id of ["flag-filter", "show-decided", "name-filter", "only-incomplete"]) {
  getElement(id).addEventListener("input", renderPage);
}
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) {
    refreshOverview();
  }
});
pollOverview();
