// Preferences in localStorage: token, name, language and theme.

// Values that last only until the page is unloaded. Browsers can deny storage to a third-party frame.
const transientValues = new Map();

export function getPreference(name) {
  try {
    return transientValues.get(name) ?? localStorage.getItem(`ticketsearch.${name}`) ?? "";
  } catch {
    return "";
  }
}

export function setPreference(name, value, { persist = true } = {}) {
  transientValues.set(name, value);
  if (!persist) return;
  try {
    if (value) localStorage.setItem(`ticketsearch.${name}`, value);
    else localStorage.removeItem(`ticketsearch.${name}`);
    transientValues.delete(name);
  } catch {
    // The transient value stays.
  }
}
