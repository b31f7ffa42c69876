// The collection's search modes, counts and categories, kept current without a page reload.

import { callApi } from "./api.js";

const RETRY_MS = 5000;
const MAX_AGE_MS = 300_000;

/** The latest response of /api/overview, or undefined before the first. */
export let overview;

/** Fires "change" when `overview` has changed. */
export const overviewEvents = new EventTarget();

let retryTimer;
let isLoading = false;
let loadedAt = 0;

export const isCollectionEmpty = () => overview !== undefined && !Object.keys(overview.statuses).length;

export const getSortedCategories = () =>
  overview.categories.toSorted(new Intl.Collator(document.documentElement.lang).compare);

/** Loads the overview, and retries while the database is unavailable or empty. */
export async function loadOverview() {
  if (isLoading) return;
  isLoading = true;
  clearTimeout(retryTimer);
  try {
    const previousJson = JSON.stringify(overview);
    overview = await callApi("overview");
    loadedAt = Date.now();
    if (JSON.stringify(overview) !== previousJson) overviewEvents.dispatchEvent(new Event("change"));
  } catch (error) {
    if (error.status === 401 || error.status === 403) return;
  } finally {
    isLoading = false;
  }
  if (!overview || isCollectionEmpty()) retryTimer = setTimeout(loadOverview, RETRY_MS);
}

/** Reloads the overview if it is missing, empty or old. It scans the ticket table, so not for every search. */
export function refreshOverview() {
  if (isCollectionEmpty() || Date.now() - loadedAt > MAX_AGE_MS) loadOverview();
}
