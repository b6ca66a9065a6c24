// A participant's ratings or survey answers: the values on the server, and the changes that it has not confirmed.
import { createElement, showError } from "./page.js";

export class AnswerStore {
  /** Shows whether the changes are saved. Its `data-state` is "idle", "saving", "saved" or "failed". */
  indicator = createElement("span", { id: "save-state", "aria-live": "polite", "data-state": "idle" });
  #requestQueue;
  #messages;
  #onChange;
  #storedValues;
  #pendingWrites = new Map(); // the latest unconfirmed write, by key
  #revision = 0; // increases when a write starts or ends
  #failureCount = 0;
  #state = "idle";

  /**
   * @param {RequestQueue} requestQueue
   * @param {{saving: string, saved: string}} messages
   * @param {Map<string, *>} storedValues The values on the server, by key.
   * @param {() => void} onChange Called when `getValue` may return another value.
   */
  constructor(requestQueue, messages, storedValues, onChange) {
    this.#requestQueue = requestQueue;
    this.#messages = messages;
    this.#storedValues = storedValues;
    this.#onChange = onChange;
  }

  /** Return the value to display, or null. After a rejected write it is the stored value again. */
  getValue(key) {
    return (this.#pendingWrites.has(key) ? this.#pendingWrites.get(key).value : this.#storedValues.get(key)) ?? null;
  }

  /** POST `body` to `path`, which stores `body.value` under `key`. Resolves to whether the server stored it. */
  async saveValue(key, path, body) {
    this.#pendingWrites.set(key, body);
    this.#revision += 1;
    showError("");
    this.#setState("saving");
    this.#onChange();
    let isSaved = true;
    try {
      await this.#requestQueue.send(path, body);
      this.#storedValues.set(key, body.value);
    } catch (error) {
      isSaved = false;
      this.#failureCount += 1;
      showError(error.message);
      this.#setState("failed");
    }
    if (this.#pendingWrites.get(key) === body) {
      this.#pendingWrites.delete(key);
    }
    this.#revision += 1;
    if (this.#state === "saving" && this.#pendingWrites.size === 0) {
      this.#setState("saved");
    }
    this.#onChange();
    return isSaved;
  }

  /** Wait for all pending writes. Resolves to false if the server rejected one of them. */
  async waitUntilSaved() {
    const failureCount = this.#failureCount;
    await this.#requestQueue.waitUntilEmpty();
    return this.#failureCount === failureCount;
  }

  /**
   * Adopt changes from other tabs and devices. A response that overlaps a write is discarded.
   * @param {() => Promise<Map<string, *> | null>} fetchValues Resolves to null if the values are unavailable.
   */
  async refreshValues(fetchValues) {
    await this.#requestQueue.waitUntilEmpty();
    const revision = this.#revision;
    const values = await fetchValues();
    if (values && revision === this.#revision && this.#pendingWrites.size === 0) {
      this.#storedValues = values;
      this.#onChange();
    }
  }

  /** Clear the indicator, because the page shows other questions or an edit that has not been sent. */
  resetIndicator() {
    if (this.#pendingWrites.size === 0) {
      this.#setState("idle");
    }
  }

  #setState(state) {
    this.#state = state;
    this.indicator.dataset.state = state;
    this.indicator.textContent = { saving: this.#messages.saving, saved: `✓ ${this.#messages.saved}` }[state] ?? "";
  }
}
