// How typed text becomes a query.

export const DEBOUNCE_MS = 150;
export const MAX_QUERY_LENGTH = 20_000; // a search ignores the rest

export const normalizeQuery = (text) => text.slice(0, MAX_QUERY_LENGTH).toWellFormed().trim();

const DAY_MS = 86_400_000;

/** The `after` filter for the last `days` days; undefined if `days` is empty. */
export const computeStartTime = (days) => (days ? new Date(Date.now() - days * DAY_MS).toISOString() : undefined);
