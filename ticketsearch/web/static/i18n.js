// Localization of messages, numbers and dates.

import en from "./en.js";
import hu from "./hu.js";
import { getPreference } from "./preferences.js";

const catalogs = { en, hu };
const getLanguageCode = (tag) => tag.split("-")[0].toLowerCase();

let locale;

/** The message catalog of the current language. A live binding: read it when rendering. */
export let messages;

/** Selects `requestedLocale`, the user's preference or the browser's language, and translates the static markup. */
export function applyLanguage(requestedLocale = "") {
  const preferredLocales = [getLanguageCode(requestedLocale), getPreference("language"), ...navigator.languages];
  locale = preferredLocales.find((tag) => Object.hasOwn(catalogs, getLanguageCode(tag))) ?? "en";
  messages = catalogs[getLanguageCode(locale)];
  document.documentElement.lang = getLanguageCode(locale);
  for (const [key, property] of [
    ["text", "textContent"],
    ["placeholder", "placeholder"],
    ["label", "ariaLabel"],
  ]) {
    for (const node of document.querySelectorAll(`[data-${key}]`)) node[property] = messages[node.dataset[key]];
  }
}

export const formatDecimal = (value, digits = 2) =>
  value?.toLocaleString(locale, { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? "–";

export const formatDateTime = (time) =>
  new Date(time).toLocaleString(locale, { dateStyle: "medium", timeStyle: "short" });

export const formatPercent = (share) => share.toLocaleString(locale, { style: "percent" });

/** Formats a month given as YYYY-MM. */
export const formatMonth = (month) =>
  new Date(month).toLocaleDateString(locale, { year: "numeric", month: "short", timeZone: "UTC" });

const MINUTES_PER_UNIT = { year: 525_960, month: 43_830, day: 1440, hour: 60 };

/** Formats the time since `time`, rounded to the largest unit that fits twice: 23 months stay "23 months". */
export function formatAge(time) {
  const minutes = (new Date(time) - Date.now()) / 60_000;
  const fitsTwice = ([, size]) => Math.abs(minutes) >= 2 * size;
  const [unit, size] = Object.entries(MINUTES_PER_UNIT).find(fitsTwice) ?? ["minute", 1];
  return new Intl.RelativeTimeFormat(locale).format(Math.round(minutes / size), unit);
}

applyLanguage();
