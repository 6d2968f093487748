// The settings' dialog. Each setting is stored under a key of its own, so that two tabs can change different ones.
// The API key is never stored.
import { byId } from "./dom.js";
import { showStorageError } from "./storage.js";

const KEY_PREFIX = "nanochat.setting.";
const dialog = byId("settings-dialog");
const form = byId("settings");
const fields = form.elements;
const keptFields = [...fields].filter((field) => field.name && field !== fields.key);

function keep(field) {
  try {
    localStorage.setItem(KEY_PREFIX + field.name, field.value);
  } catch (error) {
    showStorageError("The settings", error);
  }
}

function restore(field) {
  try {
    field.value = localStorage.getItem(KEY_PREFIX + field.name) ?? "";
  } catch (error) {
    showStorageError("The settings", error);
  }
}

export const apiKey = () => fields.key.value.trim();
export const systemMessage = () => fields.system.value.trim();

// The members of a request that the user has set.
export function sampling() {
  const given = keptFields.filter((field) => field.type === "number" && field.value !== "");
  return Object.fromEntries(given.map((field) => [field.name, field.valueAsNumber]));
}

// If a field is wrong, this shows it.
export function checkSettings() {
  if (form.checkValidity()) return true;
  dialog.showModal();
  return form.reportValidity();
}

export function showDefaults(defaults) {
  for (const [name, value] of Object.entries(defaults))
    if (fields[name] && value !== null) fields[name].placeholder = value;
}

export function askForKey() {
  byId("key-label").hidden = false;
  if (dialog.open) return;
  dialog.showModal();
  fields.key.focus();
}

export function startSettings(onNewKey) {
  for (const field of keptFields) {
    restore(field);
    field.oninput = () => keep(field);
  }
  addEventListener("storage", (event) => keptFields.filter((field) => event.key === KEY_PREFIX + field.name).forEach(restore));
  fields.key.onchange = onNewKey;
  byId("open-settings").onclick = () => dialog.showModal();
}
