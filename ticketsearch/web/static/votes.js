// The vote buttons of a hit.

import { requestJudgeName } from "./account.js";
import { callApi } from "./api.js";
import { html, withErrorHandling } from "./dom.js";
import { messages } from "./i18n.js";
import { getPreference } from "./preferences.js";

const MAX_LISTED_JUDGES = 3;

/** "Helped" and "Did not help", with the other judges' votes. Clicking the selected button withdraws one's own. */
export function renderVoteButtons(hit, text) {
  const votes = new Map(hit.votes.map(({ judge, relevance }) => [judge, Math.min(relevance, 1)]));
  const names = [messages.didNotHelp, messages.helped];
  const otherVotes = html("span", { class: "muted small other-votes" });
  let pendingSave = Promise.resolve();

  const renderVotes = () => {
    const ownName = getPreference("name");
    buttons.forEach((node, relevance) => (node.ariaPressed = relevance === votes.get(ownName)));
    const others = [...votes.keys()].filter((judge) => judge !== ownName);
    otherVotes.textContent = [...Map.groupBy(others, (judge) => votes.get(judge))]
      .toSorted(([first], [second]) => second - first)
      .map(([relevance, judges]) => `${names[relevance]}: ${formatJudges(judges)}`)
      .join(" · ");
  };
  const toggleVote = async (relevance) => {
    const isSelected = votes.get(getPreference("name")) === relevance;
    const judge = await requestJudgeName();
    if (!judge) return;
    const label = { text, ticket_id: hit.id, judge };
    if (isSelected) {
      await callApi("labels/withdraw", { body: label });
      votes.delete(judge);
    } else {
      await callApi("labels", { body: { ...label, relevance } });
      votes.set(judge, relevance);
    }
    hit.votes = [...votes].map(([judge, relevance]) => ({ judge, relevance })); // the hit may be rendered again
    renderVotes();
  };
  const buttons = [
    ["no", "n"],
    ["yes", "y"],
  ].map(([kind, key], relevance) => {
    const handleClick = ({ detail }) => {
      if (detail > 1) return; // a double click would withdraw the vote at once
      // Requests are serialized, so that the last click is stored last.
      pendingSave = pendingSave.then(withErrorHandling(() => toggleVote(relevance)));
    };
    return html("button", { class: `quiet ${kind}`, "data-key": key, click: handleClick }, names[relevance]);
  });
  renderVotes();
  return html("span", { class: "row align-end" }, otherVotes, buttons.toReversed());
}

function formatJudges(judges) {
  const listed = judges.slice(0, MAX_LISTED_JUDGES).map((judge) => judge ?? "?");
  return listed.join(", ") + (judges.length > listed.length ? ` +${judges.length - listed.length}` : "");
}
