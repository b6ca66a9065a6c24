// Renders the overview's totals, its participant table and its design tables.

import { createElement, getElement, setChildren } from "/shared/page.js";

const MIN_SENSOR_COVERAGE = 0.9;
const FRESHNESS_TEXTS = { updating: "Labelling…", recording: "Being recorded" };

/** Return the relative URL of a trial's page, or of the participant's first trial if `trial` is omitted. */
export function createTrialUrl(participant, trial) {
  return `trial/?${new URLSearchParams(trial === undefined ? { participant } : { participant, trial })}`;
}

export function createTag(text) {
  return createElement("span", { class: "tag" }, text);
}

function sumValues(items, getValue) {
  return items.reduce((sum, item) => sum + getValue(item), 0);
}

function listProgress(overview) {
  return overview.participants.map((row) => row.progress).filter(Boolean);
}

function listSensors(overview) {
  return [...new Set(listProgress(overview).flatMap((progress) => Object.keys(progress.sensor_coverage)))].sort();
}

function countUnratedClips(progress, overview) {
  return overview.expects_ratings ? progress.clip_count - progress.rated_clip_count : 0;
}

function hasLowCoverage(progress, sensor) {
  return (progress.sensor_coverage[sensor] ?? 0) < MIN_SENSOR_COVERAGE;
}

function isIncomplete({ progress }, overview, sensors) {
  return (
    !progress ||
    progress.next_step !== null ||
    progress.problems.length > 0 ||
    progress.usable_trial_count < progress.planned_trial_count ||
    countUnratedClips(progress, overview) > 0 ||
    sensors.some((sensor) => hasLowCoverage(progress, sensor))
  );
}

/** Render the study's totals. `openEntryCount` is the number of trials that are still to be checked. */
export function renderTotals(overview, openEntryCount) {
  const rows = listProgress(overview);
  const sensors = listSensors(overview);
  const completeCount = rows.filter((row) => row.planned_trial_count && !row.next_step && !row.dropout).length;
  const usableCount = sumValues(rows, (row) => row.usable_trial_count);
  const unratedCount = sumValues(rows, (row) => countUnratedClips(row, overview));
  const lowCoverageCount = rows.filter((row) => sensors.some((sensor) => hasLowCoverage(row, sensor))).length;
  const totals = [
    ["Visits complete", `${completeCount} of ${overview.participants.length}`],
    ["Usable trials", `${usableCount} of ${sumValues(rows, (row) => row.planned_trial_count)}`],
    overview.expects_ratings && ["Clips not rated", unratedCount],
    sensors.length > 0 && [`Sensor under ${100 * MIN_SENSOR_COVERAGE}%`, lowCoverageCount],
    ["Trials to check", openEntryCount],
  ];
  setChildren(
    "totals",
    totals.filter(Boolean).map(([title, value]) => {
      const valueElement = createElement("dd", { class: typeof value === "number" && value > 0 && "warning" }, value);
      return createElement("div", {}, createElement("dt", {}, title), valueElement);
    }),
  );
}

function createNumberCell(text, isWarning = false) {
  return createElement("td", { class: isWarning ? "number warning" : "number" }, text);
}

function createCoverageCell(progress, sensor) {
  const coverage = progress.sensor_coverage[sensor];
  const text = coverage === undefined ? "none" : `${Math.floor(100 * coverage)}%`;
  return createNumberCell(text, hasLowCoverage(progress, sensor));
}

function describeVisit(progress) {
  if (!progress.planned_trial_count) {
    return "No trials";
  }
  if (progress.dropout) {
    return "Dropout";
  }
  if (progress.design_index === null) {
    return "Imported";
  }
  return progress.next_step ? `Resumes at ${progress.next_step}` : "Complete";
}

function createParticipantRows({ participant, freshness, progress }, overview, sensors, onHandOver) {
  const valueColumnCount = 5 + sensors.length;
  const name = progress?.clip_count
    ? createElement("a", { href: createTrialUrl(participant) }, participant)
    : participant;
  const header = createElement("th", { scope: "row" }, name);
  if (!progress) {
    const cell = createElement("td", { colspan: valueColumnCount }, FRESHNESS_TEXTS[freshness]);
    return createElement("tr", {}, header, cell);
  }
  const visitText = describeVisit(progress);
  const buttonAttributes = {
    id: `hand-over-${participant}`,
    "aria-label": `Hand over to ${participant}`,
    onclick: () => onHandOver(participant),
  };
  const row = createElement(
    "tr",
    {},
    header,
    createElement(
      "td",
      {},
      progress.synthetic && createTag("virtual"),
      progress.pilot && createTag("pilot"),
      FRESHNESS_TEXTS[freshness] ?? createElement("span", { class: progress.next_step && "warning" }, visitText),
    ),
    createNumberCell(progress.design_index ?? "–"),
    createNumberCell(
      `${progress.usable_trial_count} of ${progress.planned_trial_count}`,
      progress.usable_trial_count < progress.planned_trial_count,
    ),
    createNumberCell(
      `${progress.rated_clip_count} of ${progress.clip_count}`,
      countUnratedClips(progress, overview) > 0,
    ),
    sensors.map((sensor) => createCoverageCell(progress, sensor)),
    createElement(
      "td",
      { class: "number" },
      progress.clip_count > 0 && createElement("button", buttonAttributes, "Hand over"),
    ),
  );
  const createRemarkRow = (className, ...content) =>
    createElement(
      "tr",
      {},
      createElement("td"),
      createElement("td", { colspan: valueColumnCount, class: className }, content),
    );
  return [
    row,
    progress.problems.map((problem) => createRemarkRow("remark problem", problem)),
    progress.notes.map((note) => createRemarkRow("remark", createTag("Note"), note)),
  ];
}

/** Render the participants who match the page's filters. `onHandOver` is called with a participant's name. */
export function renderParticipants(overview, onHandOver) {
  const sensors = listSensors(overview);
  const namePart = getElement("name-filter").value.trim().toLowerCase();
  const rows = overview.participants
    .filter((row) => row.participant.toLowerCase().includes(namePart))
    .filter((row) => !getElement("only-incomplete").checked || isIncomplete(row, overview, sensors));
  if (!rows.length) {
    const text = overview.participants.length ? "No participant matches." : "No visit has been recorded yet.";
    setChildren("participants", createElement("caption", { class: "muted" }, text));
    return;
  }
  const headers = [
    ["Name", "Visit"].map((title) => createElement("th", {}, title)),
    ["Design index", "Usable trials", "Clips rated", ...sensors.map((sensor) => `${sensor} valid`)].map((title) =>
      createElement("th", { class: "number" }, title),
    ),
    createElement("th", { "aria-label": "Rating page" }),
  ];
  setChildren(
    "participants",
    createElement("thead", {}, createElement("tr", {}, headers)),
    rows.map((row) =>
      createElement(
        "tbody",
        { "data-participant": row.participant, class: row.freshness !== "current" && "stale" },
        createParticipantRows(row, overview, sensors, onHandOver),
      ),
    ),
  );
}

function createLevelRow({ level, usable_trial_count: usableCount, planned_trial_count: plannedCount }) {
  return createElement(
    "tr",
    {},
    createElement("td", {}, level),
    createElement("td", {}, createElement("progress", { value: usableCount, max: Math.max(plannedCount, 1) })),
    createNumberCell(`${usableCount} of ${plannedCount}`, usableCount < plannedCount),
  );
}

/** Render a table per factor, with each level's usable and planned trials. */
export function renderDesign(overview) {
  const vacantIndices = overview.vacant_design_indices;
  getElement("design-section").hidden = !overview.level_counts.length;
  setChildren(
    "design-note",
    "Pilots are not counted, nor are virtual participants if there are real ones. ",
    vacantIndices.length > 0 &&
      createElement("span", { class: "warning" }, `No participant holds design index ${vacantIndices.join(", ")}.`),
  );
  setChildren(
    "design",
    [...Map.groupBy(overview.level_counts, (count) => count.factor)].map(([factor, counts]) =>
      createElement(
        "table",
        {},
        createElement("caption", {}, factor),
        createElement("tbody", {}, counts.map(createLevelRow)),
      ),
    ),
  );
}
