// Binds keyboard shortcuts, and lists them on the page from the same table.
import { createElement, setChildren } from "/shared/page.js";

const KEY_LABELS = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", "-": "−" };
const KEY_ALIASES = { "=": "+" }; // + needs Shift on many layouts.
const POINTER_HINT = "Plot: click to seek, scroll to zoom, drag to pan";

function getKeyName({ key, shiftKey }) {
  if (/^[^a-z]$/i.test(key)) {
    return KEY_ALIASES[key] ?? key;
  }
  const name = key.length === 1 ? key.toUpperCase() : key;
  return shiftKey ? `Shift ${name}` : name;
}

function formatKey(name) {
  return KEY_LABELS[name] ?? name.replace(/Arrow\w+/, (arrow) => KEY_LABELS[arrow]);
}

function createHint(keyNames, description) {
  const keys = keyNames.map((name) => createElement("kbd", {}, formatKey(name)));
  return createElement("span", {}, keys, description);
}

/**
 * @param {{description: string, actions: Object<string, () => void>, repeats?: boolean}[]} shortcuts `actions` is by
 *   key name, such as "N" or "Shift ArrowLeft". Only a shortcut with `repeats` is repeated while its key is held.
 */
export function bindShortcuts(shortcuts) {
  addEventListener("keydown", (event) => {
    if (!event.key || event.ctrlKey || event.metaKey || event.altKey) {
      return;
    }
    if (event.target.matches("input, select")) {
      if (event.key === "Escape") {
        event.target.blur();
      }
      return;
    }
    const name = getKeyName(event);
    const shortcut = shortcuts.find(({ actions }) => Object.hasOwn(actions, name));
    if (shortcut) {
      event.preventDefault();
      if (shortcut.repeats || !event.repeat) {
        shortcut.actions[name]();
      }
    }
  });
  setChildren(
    "shortcuts",
    shortcuts.map(({ actions, description }) => createHint(Object.keys(actions), description)),
    createHint(["Enter"], "save a field"),
    createHint(["Esc"], "leave it"),
    createHint([], POINTER_HINT),
  );
}
