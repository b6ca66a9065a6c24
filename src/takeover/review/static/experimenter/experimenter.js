// The experimenter's trial page: plays a trial beside its signals, and saves corrections.
import { ApiError, createElement, getElement, retryRequest, setChildren, showError } from "/shared/page.js";
import { CorrectionPanel } from "./corrections.js";
import { GazeOverlay } from "./gaze_overlay.js";
import { fetchTrial, findAdjacentTarget, prefetchAfter, selectFirst, selectNumber } from "./navigation.js";
import { Player } from "./player.js";
import { bindShortcuts } from "./shortcuts.js";
import { Timeline } from "./timeline.js";
import { TopView } from "./top_view.js";

const ZOOM_FACTOR = 2;
const JUMP_S = 1;
const WIDE_ASPECT_RATIO = 3; // as of three monitors

const main = document.querySelector("main");
const gazeOverlay = new GazeOverlay();
const player = new Player(showCursor, (timeS) => gazeOverlay.setShownTime(timeS));
const timeline = new Timeline(getElement("timeline"), getElement("readout"), (timeS) => player.seekTo(timeS));
const topView = new TopView(getElement("top-view"));
const panel = new CorrectionPanel(player, applySavedCorrection);
let trial; // from `fetchTrial`. It is replaced only by one that has loaded completely.
let navigationCount = 0;
let saveCount = 0;

function showCursor() {
  const { cursorS } = player;
  const origin = trial?.detail?.origin_label ?? "TOR";
  getElement("time").textContent = `${origin} ${cursorS < 0 ? "−" : "+"} ${Math.abs(cursorS).toFixed(3)} s`;
  getElement("play").textContent = player.isPlaying ? "Pause" : "Play";
  timeline.setCursor(cursorS);
  topView.setCursor(cursorS);
}

function formatOutcome(entry) {
  if (entry.excluded) {
    return "excluded";
  }
  if (entry.tot_s === null) {
    return entry.status.replace("_", " ");
  }
  return `TOT ${entry.tot_s.toFixed(2)} s${entry.is_tot_corrected ? " (corrected)" : ""}`;
}

function createTrialButton(entry) {
  const target = { participant: trial.trialList.participant, selectEntry: selectNumber(entry.trial) };
  return createElement(
    "button",
    {
      class: entry.excluded && "excluded",
      disabled: !entry.reached_tor,
      "aria-current": entry.trial === trial.entry?.trial && "true",
      onclick: () => openTrial(target),
    },
    createElement("span", {}, `${entry.trial}. ${entry.scenario}`),
    createElement("small", {}, `${formatOutcome(entry)}, ${entry.ndrt ?? "no TOR"}`),
  );
}

function formatTitle({ trialList, entry }) {
  const participant = trialList.synthetic ? `${trialList.participant} (virtual)` : trialList.participant;
  if (!entry) {
    return participant;
  }
  return `${participant} · trial ${entry.trial}${entry.attempt > 1 ? `, attempt ${entry.attempt}` : ""}`;
}

/** Show the parts of `trial` that a correction changes. */
function showState() {
  const { trialList, state } = trial;
  setChildren("trials", trialList.trials.map(createTrialButton));
  getElement("previous-trial").disabled = !findAdjacentTarget(trial, -1);
  getElement("next-trial").disabled = !findAdjacentTarget(trial, 1);
  if (state) {
    const messages = [...state.flags, ...state.notes.map((text) => `Note: ${text}`)];
    setChildren(
      "flags",
      messages.map((message) => createElement("li", {}, message)),
    );
    timeline.setAnnotations(state);
    panel.showTrial(trial);
  }
}

function showTrial(loadedTrial) {
  trial = loadedTrial;
  const { path, trialList, entry, detail } = trial;
  const { participant } = trialList;
  document.title = formatTitle(trial);
  getElement("title").textContent = document.title;
  history.replaceState(null, "", `?${new URLSearchParams({ participant, ...(entry && { trial: entry.trial }) })}`);
  main.hidden = !entry;
  showState();
  if (!entry) {
    player.unload();
    delete main.dataset.trial;
    showError(`${participant} has no such trial that reached its TOR.`);
    return;
  }
  timeline.setTrial(detail);
  topView.setScene(detail.top_view);
  getElement("views").classList.toggle("wide-view", detail.aspect_ratio > WIDE_ASPECT_RATIO);
  gazeOverlay.setTrial(detail);
  player.load(path, detail);
  document.querySelector("#trials [aria-current]").scrollIntoView({ block: "nearest", inline: "nearest" });
  main.dataset.trial = `${participant}/${entry.trial}`;
  prefetchAfter(trial);
}

/** Fetch the trial at `target` until no correction was answered meanwhile, which the result might not include. */
async function fetchCurrentTrial(target) {
  while (true) {
    const initialSaveCount = saveCount;
    const loadedTrial = await fetchTrial(target);
    if (saveCount === initialSaveCount) {
      return loadedTrial;
    }
  }
}

/** Open the trial at `target`. If that fails, the page stays on the trial that it shows. */
async function openTrial(target) {
  navigationCount += 1;
  const navigationId = navigationCount;
  showError("");
  const [result] = await Promise.allSettled([fetchCurrentTrial(target)]);
  if (navigationId !== navigationCount) {
    return;
  }
  if (result.status === "fulfilled") {
    if (!panel.hasPendingRequests) {
      getElement("status").textContent = "";
    }
    showTrial(result.value);
  } else {
    const cause = result.reason instanceof ApiError ? result.reason.message : "The server does not answer.";
    showError(`The trial was not opened. ${cause} This page still shows ${formatTitle(trial)}.`);
  }
}

function openAdjacentTrial(direction) {
  const target = findAdjacentTarget(trial, direction);
  if (target) {
    openTrial(target);
  }
}

function applySavedCorrection({ path }, { state, trial_list: trialList }) {
  saveCount += 1;
  if (trialList.participant === trial.trialList.participant) {
    trial.trialList = trialList;
  }
  if (path === trial.path) {
    trial.state = state;
  }
  showState();
}

/** Show what other tabs have stored for the open trial. */
async function refreshState() {
  const shownTrial = trial;
  if (!shownTrial?.entry || document.hidden) {
    return;
  }
  const target = { participant: trial.trialList.participant, selectEntry: selectNumber(trial.entry.trial) };
  const loadedTrial = await fetchCurrentTrial(target).catch(() => null); // The next command reports the error.
  if (
    trial === shownTrial &&
    loadedTrial?.path === trial.path &&
    loadedTrial.state.run_digest === trial.state.run_digest
  ) {
    Object.assign(trial, { trialList: loadedTrial.trialList, state: loadedTrial.state });
    showState();
  }
}

async function openInitialTrial() {
  const query = new URLSearchParams(location.search);
  const participant = query.get("participant");
  if (!participant) {
    location.replace("../");
    return;
  }
  const selectEntry = query.has("trial") ? selectNumber(Number(query.get("trial"))) : selectFirst;
  getElement("title").textContent = `Loading ${participant}…`;
  await panel.sendStoredRequests();
  try {
    showTrial(await retryRequest(() => fetchTrial({ participant, selectEntry })));
  } catch (error) {
    getElement("title").textContent = participant;
    showError(error.message);
  }
}

/** Return a function that calls `action` only while a trial is open. */
function requireTrial(action) {
  return () => trial?.entry && action();
}

/** Return a function that clicks the element `id` if it is visible. */
function createClickAction(id) {
  return () => getElement(id).checkVisibility() && getElement(id).click();
}

function moveTakeoverToCursor() {
  if (trial.state.can_correct_takeover) {
    getElement("tot-cursor").click();
    getElement("takeover-reason").focus();
  }
}

function moveHandsOnToCursor() {
  getElement("hands-on-cursor").click();
  getElement("hands-on").focus();
}

getElement("previous-trial").onclick = () => openAdjacentTrial(-1);
getElement("next-trial").onclick = () => openAdjacentTrial(1);
getElement("play").onclick = () => player.togglePlayback();
getElement("previous-frame").onclick = () => player.stepFrame(-1);
getElement("next-frame").onclick = () => player.stepFrame(1);
getElement("zoom-in").onclick = () => timeline.scaleView(1 / ZOOM_FACTOR);
getElement("zoom-out").onclick = () => timeline.scaleView(ZOOM_FACTOR);
getElement("zoom-all").onclick = () => timeline.showWholeTrial();
document.addEventListener("visibilitychange", refreshState);
bindShortcuts([
  { description: "play", actions: { " ": createClickAction("play") } },
  {
    description: "frame",
    actions: { ArrowLeft: createClickAction("previous-frame"), ArrowRight: createClickAction("next-frame") },
    repeats: true,
  },
  {
    description: `${JUMP_S} s`,
    actions: {
      "Shift ArrowLeft": requireTrial(() => player.seekTo(player.cursorS - JUMP_S)),
      "Shift ArrowRight": requireTrial(() => player.seekTo(player.cursorS + JUMP_S)),
    },
    repeats: true,
  },
  { description: "go to time 0", actions: { R: requireTrial(() => player.seekTo(0)) } },
  {
    description: "go to the takeover",
    actions: { T: requireTrial(() => player.seekTo(trial.state.takeover?.time_s ?? player.cursorS)) },
  },
  {
    description: "zoom",
    actions: { "+": createClickAction("zoom-in"), "-": createClickAction("zoom-out") },
    repeats: true,
  },
  { description: "whole trial", actions: { W: createClickAction("zoom-all") } },
  {
    description: "previous, next trial",
    actions: { P: createClickAction("previous-trial"), N: createClickAction("next-trial") },
  },
  { description: "move the takeover here", actions: { M: requireTrial(moveTakeoverToCursor) } },
  { description: "hands on here", actions: { H: requireTrial(moveHandsOnToCursor) } },
  { description: "gaze", actions: { G: createClickAction("show-gaze") } },
  {
    description: "task from, to here",
    actions: { I: createClickAction("from-cursor"), O: createClickAction("to-cursor") },
  },
  { description: "exclusion reason", actions: { X: () => getElement("reason").focus() } },
  // These two store an entry at once, so text that is typed outside a field must not trigger them.
  { description: "keep", actions: { "Shift K": createClickAction("include") } },
  { description: "undo", actions: { "Shift U": requireTrial(() => panel.undoLastCorrection()) } },
]);

await openInitialTrial();
