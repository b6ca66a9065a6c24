// The tablet's connection, link and progress, which the console shows in every step.
import { createElement } from "/shared/page.js";

const CONNECTION_LABELS = {
  network: { text: "Connected", class: "good" },
  local: { text: "Connected, on this computer", class: "good" },
  lost: { text: "Disconnected", class: "bad" },
  none: { text: "Not connected", class: "muted" },
};

/** Create the label of `state.tablet.connection`. It is red if the participant needs the page now. */
export function createConnectionLabel({ tablet, tablet_page: page, rating, finished }) {
  const label = CONNECTION_LABELS[tablet.connection];
  const isMissing = tablet.connection === "none" && !finished && (page !== "wait" || rating);
  return createElement("span", { class: isMissing ? "bad" : label.class }, label.text);
}

/** Create the link, and the QR codes, which are collapsed while a tablet is connected. */
export function createTabletLinks(setup, connection) {
  const link = createElement("a", { href: setup.tablet, target: "tablet" }, "Open the participant's page");
  if (setup.codes.length === 0) {
    const option = createElement("code", {}, "--tablet");
    return [link, createElement("div", { class: "muted" }, "For a tablet, start the run with ", option, ".")];
  }
  const codes = setup.codes.map((code) =>
    createElement(
      "figure",
      {},
      createElement("img", { src: code.image, alt: `QR code of ${code.link}` }),
      createElement("figcaption", { class: "muted" }, code.link),
    ),
  );
  const summary = createElement("summary", {}, "QR code for the tablet");
  return [link, createElement("details", { open: connection !== "network" }, summary, codes)];
}

function createProgressRow(name, surveys, attributes) {
  const answeredCount = surveys.reduce((sum, survey) => sum + survey.answered_count, 0);
  const itemCount = surveys.reduce((sum, survey) => sum + survey.item_count, 0);
  return createElement(
    "li",
    attributes,
    createElement("span", {}, name),
    createElement("progress", { value: answeredCount, max: itemCount }),
    createElement("span", {}, `${answeredCount} of ${itemCount}`),
  );
}

/** Create a row for each survey of the current step, one for each other step with surveys, and the rating count. */
export function createTabletProgress({ surveys, rated_count: ratedCount }) {
  const rows = [...Map.groupBy(surveys, ({ step }) => step)].map(([step, stepSurveys]) =>
    stepSurveys[0].is_open
      ? stepSurveys.map((survey) => createProgressRow(survey.survey, [survey], {}))
      : createProgressRow(step, stepSurveys, { class: "muted" }),
  );
  return [createElement("ul", {}, rows), ratedCount !== null && createElement("p", {}, `Phases rated: ${ratedCount}`)];
}
