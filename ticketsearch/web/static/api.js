// The API client. URLs are relative, so that a reverse proxy can mount the page under any path.

import { getPreference } from "./preferences.js";
import { messages } from "./i18n.js";

const SLOW_RESPONSE_MS = 2000;

/** Fires "unauthorised" on status 401. */
export const apiEvents = new EventTarget();

/** An error response, with a message in the page's language. `code` is the Error-Code header. */
class ApiError extends Error {
  constructor(response, serverMessage) {
    const code = response.headers.get("Error-Code");
    super(messages.errors[code] ?? messages.requestRejected(response.status, serverMessage));
    Object.assign(this, { code, status: response.status });
  }
}

export async function callApi(
  path,
  { body, method = body ? "POST" : "GET", signal, token = getPreference("token") } = {},
) {
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), "Content-Type": "application/json" };
  let response, content;
  try {
    response = await fetch(`api/${path}`, { method, headers, signal, body: JSON.stringify(body) });
    content = response.status === 204 ? null : await response.json();
  } catch {
    signal?.throwIfAborted();
    throw new Error(messages.unreachable);
  }
  if (response.status === 401) apiEvents.dispatchEvent(new Event("unauthorised"));
  if (!response.ok) throw new ApiError(response, content.error);
  return content;
}

/** Awaits `request`, and calls `onSlow` if it is still pending after SLOW_RESPONSE_MS. */
export function reportIfSlow(request, onSlow) {
  const timer = setTimeout(onSlow, SLOW_RESPONSE_MS);
  return request.finally(() => clearTimeout(timer));
}

/** Returns a function that creates an AbortSignal and aborts the previous one, to discard stale responses. */
export function createSignalSource() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
