// Polls the reduced copy of the driver's display.
import { fetchJson, getElement, sleep } from "/shared/page.js";

const POLL_INTERVAL_MS = 200;

let knownNumber = null;

function showView({ image, message, cue }) {
  getElement("view-image").hidden = !image;
  if (image) {
    getElement("view-image").src = image;
  }
  getElement("view-message").textContent = message ?? "";
  getElement("view-cue").hidden = !cue;
  getElement("view-cue").textContent = cue ?? "";
}

async function refreshView() {
  const view = await fetchJson(knownNumber === null ? "api/view" : `api/view?known_number=${knownNumber}`);
  if (view.number !== knownNumber) {
    knownNumber = view.number;
    showView(view);
  }
}

/** Poll for as long as the page is open. Without `isLive()`, no image is shown, as it could be mistaken for live. */
export async function pollLiveView(isLive) {
  while (true) {
    try {
      if (!isLive()) {
        clearView();
      } else if (!document.hidden) {
        await refreshView();
      }
    } catch {
      clearView(); // The state's polling reports the error.
    }
    await sleep(POLL_INTERVAL_MS);
  }
}

function clearView() {
  knownNumber = null;
  showView({ message: "No live view" });
}
