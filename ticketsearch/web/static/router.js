// The route state is stored in the URL fragment, which is never sent to a server or proxy.
//
// history.state.ticketDepth counts the consecutive history entries with an open ticket. Closing the ticket
// goes back by that count, so the Back button finds no entry that changes nothing.

export const getRouteState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Returns the fragment of the current state with `changes` applied. Empty values are omitted. */
export const buildRouteUrl = (changes) =>
  `#${new URLSearchParams(Object.entries({ ...getRouteState(), ...changes }).filter(([, value]) => value))}`;

/** Applies `changes` without adding a history entry or firing "hashchange". */
export function replaceRouteState(changes) {
  const url = buildRouteUrl(changes);
  if (url !== (location.hash || "#")) history.replaceState(history.state, "", url);
}

export function navigateTo(changes) {
  location.hash = buildRouteUrl(changes);
}

export function openTicket(ticket) {
  if (ticket === getRouteState().ticket) return;
  history.pushState({ ticketDepth: (history.state?.ticketDepth ?? 0) + 1 }, "", buildRouteUrl({ ticket }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function closeTicket() {
  if (getRouteState().ticket) history.go(-history.state.ticketDepth);
}

/** For a ticket opened by a URL, inserts the history entry that closing it returns to. */
export function ensureParentEntry() {
  if (!getRouteState().ticket || history.state) return;
  const ticketUrl = location.hash;
  replaceRouteState({ ticket: null });
  history.pushState({ ticketDepth: 1 }, "", ticketUrl);
}
