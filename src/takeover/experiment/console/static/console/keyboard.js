// The console's keyboard input: the answers of a spoken task, and the digits that start a task.
import { getElement } from "/shared/page.js";
import { sendCommand, showFeedback } from "./commands.js";

const NUMBER_ANSWER_PATTERN = /^\d{1,6}$/;

let lastAnswer = Promise.resolve();

/** Send the answers in the order in which they were typed. */
function sendAnswer(state, answer) {
  lastAnswer = lastAnswer.then(() => sendCommand(state, "answer", { answer }));
}

/** Return the text of the answer field, and clear it. */
function takeAnswerText() {
  const input = getElement("answer");
  const text = input.value.trim().toLowerCase();
  input.value = "";
  return text;
}

/** Send a digit or a direction at its first character, so that the experimenter needs one key per answer. */
function submitChoiceAnswer(state) {
  const choices = state.drive?.task?.choices ?? [];
  if (choices.length === 0) {
    return;
  }
  const character = takeAnswerText().at(-1);
  const answer = choices.find((choice) => choice[0] === character);
  if (answer) {
    sendAnswer(state, answer);
  } else if (character) {
    showFeedback("refused", `Refused: “${character}” is not one of ${choices.map((choice) => choice[0]).join(" ")}.`);
  }
}

function submitNumberAnswer(state) {
  const answer = takeAnswerText();
  if (NUMBER_ANSWER_PATTERN.test(answer)) {
    sendAnswer(state, answer);
  } else if (answer) {
    showFeedback("refused", `Refused: “${answer}” is not a number of up to 6 digits.`);
  }
}

function handleKeyDown(event, { state, setup }) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (event.repeat || hasModifier || event.target.matches("input[type=text], dialog *")) {
    return;
  }
  if (state.drive?.task) {
    if (/^[\da-z]$/i.test(event.key)) {
      getElement("answer").focus(); // The browser inserts the character after this handler.
    }
    return;
  }
  if (!/^\d$/.test(event.key)) {
    return;
  }
  const ndrt = setup.ndrts[Number(event.key) - 1];
  if (!state.drive?.trial) {
    showFeedback("refused", "Refused: No trial is running.");
  } else if (setup.spoken) {
    showFeedback("refused", "Refused: No spoken task is running.");
  } else if (ndrt) {
    sendCommand(state, "ndrt", { ndrt });
  } else {
    showFeedback("refused", `Refused: No task has the key ${event.key}.`);
  }
}

/** Move the focus off the current element, and into the answer field during a spoken task. */
export function releaseFocus() {
  document.activeElement.blur();
  if (!getElement("task").hidden) {
    getElement("answer").focus();
  }
}

/** @param {() => {state: object, setup: object}} getContext Returns the latest responses. */
export function addKeyboardHandlers(getContext) {
  getElement("answer").oninput = () => submitChoiceAnswer(getContext().state);
  getElement("task").onsubmit = (event) => {
    event.preventDefault();
    submitNumberAnswer(getContext().state);
  };
  addEventListener("keydown", (event) => handleKeyDown(event, getContext()));
  // A button that kept the focus would be activated again by the Enter that ends an answer.
  document.querySelector("main").addEventListener("click", (event) => {
    if (event.target.matches("button")) {
      releaseFocus();
    }
  });
}
