// Sign-in, the judge's name, and the settings dialog.

import { callApi } from "./api.js";
import { $ } from "./dom.js";
import { getPreference, setPreference } from "./preferences.js";
import { messages } from "./i18n.js";

const settingsDialog = $("#settings");
const form = $("form", settingsDialog);

/** Returns the name stored with labels, prompting if none is set. Empty if the user cancels. */
export async function requestJudgeName() {
  if (!getPreference("name")) {
    $("#naming").showModal();
    await new Promise((resolve) => $("#naming").addEventListener("close", resolve, { once: true }));
  }
  return getPreference("name");
}

export function openSettings() {
  for (const field of form.elements) if (field.name) field.value = getPreference(field.name);
  $("#sign-out").hidden = !getPreference("token");
  settingsDialog.showModal();
}

export function focusSignInForm() {
  if (getPreference("token")) $("#sign-in-error").textContent = messages.tokenChanged;
  $("#sign-in-name").value ||= getPreference("name");
  $($("#sign-in-name").value ? "#token" : "#sign-in-name").focus();
}

function applyTheme() {
  document.documentElement.style.colorScheme = getPreference("theme");
}

$("#sign-in form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = $("#token").value.trim();
  try {
    if (!/^[!-~]+$/.test(token)) throw new Error(messages.errors.invalid_token); // not a valid header value
    await callApi("caller", { token });
    setPreference("token", token);
    setPreference("name", $("#sign-in-name").value.trim());
    location.reload();
  } catch (error) {
    $("#sign-in-error").textContent = error.message;
    $("#token").select();
  }
});

$("#naming form").addEventListener("submit", () => setPreference("name", $("#naming-name").value.trim()));
$("#open-settings").addEventListener("click", openSettings);

$("#sign-out").addEventListener("click", () => {
  setPreference("token", "");
  setPreference("name", "");
  location.replace(location.pathname);
});

form.addEventListener("input", ({ target }) => {
  setPreference(target.name, target.value.trim());
  if (target.name === "language") dispatchEvent(new Event("languagechange"));
  applyTheme();
});

applyTheme();
