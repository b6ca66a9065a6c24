// The surveys of one protocol step, one page each. Every answer is sent as soon as it changes.
import { AnswerStore } from "/shared/answer_store.js";
import { createElement, fetchJson, readTabState, setChildren, showError, writeTabState } from "/shared/page.js";

const MAX_LABELED_OPTION_COUNT = 11; // A longer scale is compact, with labels only at its ends.
const MAX_TEXT_LENGTH = 5000;
const TEXT_ROW_COUNT = 3;
const TYPING_DEBOUNCE_MS = 1000;

// Each factory returns a control: its `element`, `showValue(value)`, and optionally `flushEdit()`.

function listOptionValues(item) {
  if (item.type === "choice") {
    return item.choices;
  }
  const length = Math.round((item.max - item.min) / item.step) + 1;
  return Array.from({ length }, (_, index) => Math.min(item.min + index * item.step, item.max));
}

function createOptions({ name, item, saveAnswer }) {
  const values = listOptionValues(item);
  const labels = new Map(Object.entries(item.labels).map(([value, text]) => [Number(value), text]));
  const isCompact = values.length > MAX_LABELED_OPTION_COUNT;
  const inputs = values.map((value) =>
    createElement("input", { type: "radio", name, required: !item.optional, onchange: () => saveAnswer(value) }),
  );
  const options = values.map((value, index) => {
    const caption = !isCompact && labels.has(value) && createElement("small", {}, labels.get(value));
    return createElement("label", {}, inputs[index], String(value), caption);
  });
  const endLabels = [item.min, item.max].map((value) => createElement("span", {}, labels.get(value)));
  return {
    element: [
      createElement("div", { class: isCompact ? "options compact" : "options" }, options),
      isCompact && createElement("div", { class: "row spread muted" }, endLabels),
    ],
    showValue(answer) {
      for (const [index, input] of inputs.entries()) {
        input.checked = values[index] === answer;
      }
    },
  };
}

/**
 * Return a control that saves the text in `element` when typing pauses. An unsaved edit is never overwritten.
 * @param {() => *} parseValue Returns the answer. Null clears the stored one, which would contradict the field.
 */
function createTypedControl(element, parseValue, { saveAnswer, onEdit }) {
  let editCount = 0;
  let sentEditCount = 0;
  let savedEditCount = 0;
  let timer;

  async function flushEdit() {
    clearTimeout(timer);
    if (sentEditCount === editCount) {
      return;
    }
    const count = editCount;
    sentEditCount = count;
    if (await saveAnswer(parseValue())) {
      savedEditCount = count;
    } else {
      sentEditCount = savedEditCount; // The next flush sends it again.
    }
  }

  element.oninput = () => {
    editCount += 1;
    onEdit();
    clearTimeout(timer);
    timer = setTimeout(flushEdit, TYPING_DEBOUNCE_MS);
  };
  element.onchange = flushEdit;
  return {
    element,
    flushEdit,
    showValue(answer) {
      if (savedEditCount === editCount && parseValue() !== answer) {
        element.value = answer ?? "";
      }
    },
  };
}

function createNumberInput(context) {
  const { name, item } = context;
  const input = createElement("input", {
    type: "number",
    name,
    required: !item.optional,
    "aria-label": item.text,
    min: item.min,
    max: item.max,
    step: "any",
  });
  input.addEventListener("change", () => input.reportValidity());
  return createTypedControl(input, () => (input.value && input.validity.valid ? input.valueAsNumber : null), context);
}

function createTextInput(context) {
  const { name, item } = context;
  const textarea = createElement("textarea", {
    name,
    required: !item.optional,
    "aria-label": item.text,
    rows: TEXT_ROW_COUNT,
    maxlength: MAX_TEXT_LENGTH,
  });
  return createTypedControl(textarea, () => textarea.value || null, context);
}

const CONTROL_FACTORIES = {
  scale: createOptions,
  choice: createOptions,
  number: createNumberInput,
  text: createTextInput,
};

function formatAnswerKey(survey, itemName) {
  return JSON.stringify([survey.name, itemName]);
}

function indexAnswers(surveys) {
  return new Map(
    surveys.flatMap((survey) =>
      Object.entries(survey.answers).map(([name, value]) => [formatAnswerKey(survey, name), value]),
    ),
  );
}

/**
 * Show the surveys of a step: the one that this tab showed last, or the first incomplete one if that is earlier.
 * @param {object} context
 * @param {{participant: string, run: string, step: string}} context.target Is part of every request.
 * @param {Object<string, string>} context.messages Labels in the study's language.
 * @param {RequestQueue} context.requestQueue
 * @param {() => void} context.onDone Called after the last survey.
 * @returns {Promise<{update: () => Promise<void>, close: () => void} | null>} Null if the step has ended.
 */
export async function showSurveys({ target, messages, requestQueue, onDone }) {
  const fetchSurveys = () => fetchJson(`api/surveys?${new URLSearchParams({ step: target.step })}`);
  await requestQueue.waitUntilEmpty(); // answers from before a reload
  const surveys = await fetchSurveys();
  if (surveys.length === 0) {
    return null;
  }
  const store = new AnswerStore(requestQueue, messages, indexAnswers(surveys), showValues);
  const indexKey = `survey:${target.step}`;
  const listeners = new AbortController();
  let controlsByKey = new Map();
  let currentIndex = null; // null once closed

  function showValues() {
    for (const [key, control] of controlsByKey) {
      control.showValue(store.getValue(key));
    }
  }

  async function fetchAnswers() {
    const openSurveys = await fetchSurveys();
    return openSurveys.length > 0 ? indexAnswers(openSurveys) : null;
  }

  function flushEdits() {
    for (const control of controlsByKey.values()) {
      control.flushEdit?.();
    }
  }

  function isIncomplete(survey) {
    return survey.items.some(
      ([name, item]) => !item.optional && store.getValue(formatAnswerKey(survey, name)) === null,
    );
  }

  function createQuestion(survey, name, item) {
    const key = formatAnswerKey(survey, name);
    const control = CONTROL_FACTORIES[item.type]({
      name,
      item,
      saveAnswer: (value) => store.saveValue(key, "api/answer", { ...target, survey: survey.name, item: name, value }),
      onEdit: () => store.resetIndicator(),
    });
    controlsByKey.set(key, control);
    return createElement("fieldset", {}, createElement("legend", {}, item.text), control.element);
  }

  /** Save the current survey, and show the survey `index`. After the last one, report the step as done. */
  async function navigateTo(index) {
    const startIndex = currentIndex;
    flushEdits();
    if (!(await store.waitUntilSaved()) || startIndex !== currentIndex) {
      return; // The server rejected an answer, or the page changed during the wait.
    }
    const incompleteIndex = surveys.slice(0, index).findIndex(isIncomplete);
    showError("");
    if (incompleteIndex >= 0) {
      showSurvey(incompleteIndex);
    } else if (index < surveys.length) {
      showSurvey(index);
    } else {
      onDone();
    }
  }

  function showSurvey(index) {
    function submitSurvey(event) {
      event.preventDefault();
      navigateTo(index + 1);
    }

    const survey = surveys[index];
    flushEdits();
    currentIndex = index;
    controlsByKey = new Map();
    writeTabState(indexKey, index);
    store.resetIndicator();
    const backAttributes = { type: "button", disabled: index === 0, onclick: () => navigateTo(index - 1) };
    const nextButton = createElement("button", { class: "main" }, messages.next);
    const form = createElement(
      "form",
      { onsubmit: submitSurvey, autocomplete: "off" },
      createElement("progress", { max: surveys.length, value: index }),
      createElement("h1", {}, survey.title),
      createElement("p", {}, survey.instruction),
      survey.items.map(([name, item]) => createQuestion(survey, name, item)),
      createElement(
        "div",
        { class: "row spread" },
        createElement("button", backAttributes, messages.back),
        createElement("div", { class: "row" }, store.indicator, nextButton),
      ),
    );
    showValues();
    setChildren("page", form);
    scrollTo(0, 0);
  }

  addEventListener("pagehide", flushEdits, { signal: listeners.signal });
  document.addEventListener("visibilitychange", flushEdits, { signal: listeners.signal });
  const incompleteIndex = surveys.findIndex(isIncomplete);
  showSurvey(Math.min(incompleteIndex >= 0 ? incompleteIndex : surveys.length - 1, readTabState(indexKey) ?? Infinity));
  return {
    update: () => store.refreshValues(fetchAnswers),
    close() {
      flushEdits();
      listeners.abort();
      currentIndex = null;
    },
  };
}
