// The problems view: current outages, and recurring problems with their trends and fixes.

import { callApi, createSignalSource } from "./api.js";
import { $, addOptions, html, renderButton, renderError, renderNotice, setChildren, svg } from "./dom.js";
import { formatMonth, formatPercent, messages } from "./i18n.js";
import { renderOutage, renderTicketLinks } from "./outages.js";
import { getSortedCategories, overviewEvents } from "./overview.js";
import { computeStartTime } from "./query.js";
import { getRouteState, replaceRouteState } from "./router.js";
import { renderTicketLink } from "./tickets.js";

const PAGE_SIZE = 20;
const MAX_PROBLEMS = 200;
const BAR_PITCH = 10;
const BAR_WIDTH = 8;
const PLOT_HEIGHT = 48;

const filters = [...document.querySelectorAll("#problems select")];
const categorySelect = $("#problems [name=problem_category]");
const daysSelect = $("#problems [name=problem_days]");
const problemList = $("#problem-list");
const note = $("#problem-note");
const createSignal = createSignalSource();

export async function showView() {
  const signal = createSignal();
  const routeState = getRouteState();
  if (routeState[categorySelect.name]) addOptions(categorySelect, [routeState[categorySelect.name]]);
  for (const filter of filters) {
    filter.value = routeState[filter.name] ?? "";
    if (filter.selectedIndex < 0) filter.value = "";
    filter.classList.toggle("active", filter.value !== "");
  }
  const category = categorySelect.value || undefined;
  setChildren(problemList);
  setChildren(note, html("p", { class: "muted" }, messages.grouping));
  try {
    const { outages } = await callApi("outages", { body: { category }, signal });
    setChildren($("#outages"), outages.map(renderOutage));
    const body = { k: MAX_PROBLEMS, category, after: computeStartTime(daysSelect.value) };
    showProblems(await callApi("problems", { body, signal }));
  } catch (error) {
    if (!signal.aborted) setChildren(note, renderError(error, showView));
  }
}

export const focusView = () => $("#problems h1").focus();

/** Appends the next page of `result.problems`, and returns its first item. */
function showProblems(result) {
  const { problems, months } = result;
  const start = problemList.children.length;
  const items = problems.slice(start, start + PAGE_SIZE).map((problem) => renderProblem(problem, months));
  problemList.append(...items);
  setChildren(
    note,
    !problems.length && renderNotice("placeholder", messages.noProblems),
    start + PAGE_SIZE < problems.length && renderButton(messages.more, () => $("a", showProblems(result)).focus()),
  );
  return items[0];
}

function renderProblem(problem, months) {
  const renderFix = (fix) =>
    html(
      "li",
      {},
      html("span", { class: "muted" }, `${fix.count} ×`),
      html(
        "span",
        { dir: "auto" },
        fix.is_internal && [
          html("span", { class: "tag warning", title: messages.internalHint }, messages.internal),
          " ",
        ],
        renderTicketLink(fix.source_id, fix.resolution),
      ),
    );
  return html(
    "li",
    { class: "recurring panel" },
    html(
      "div",
      { class: "stack" },
      html("h2", { dir: "auto" }, renderTicketLink(problem.ticket_ids[0], problem.title || messages.untitled)),
      html(
        "p",
        { class: "metadata" },
        html("strong", {}, messages.ticketCount(problem.count)),
        problem.open_count > 0 && html("span", {}, messages.openCount(problem.open_count)),
        problem.share_without_fix !== null &&
          html("span", {}, messages.closedWithoutFix(formatPercent(problem.share_without_fix))),
      ),
      problem.fixes.length > 0 && html("ul", { class: "solution" }, problem.fixes.map(renderFix)),
      renderTicketLinks(problem.ticket_ids),
    ),
    renderTrend(problem, months),
  );
}

function renderTrend(problem, months) {
  const counts = months.map((month) => problem.monthly_counts[month] ?? 0);
  const peak = Math.max(0, ...counts);
  if (!peak) return null;
  const labels = months.map((month, index) => `${formatMonth(month)}: ${counts[index]}`);
  const renderBar = (count, index) => {
    const height = Math.max((PLOT_HEIGHT * count) / peak, 1);
    const box = { x: index * BAR_PITCH, y: PLOT_HEIGHT - height, width: BAR_WIDTH, height };
    return svg("rect", { ...box, class: count ? null : "zero" }, svg("title", {}, labels[index]));
  };
  const viewBox = `0 0 ${(months.length - 1) * BAR_PITCH + BAR_WIDTH} ${PLOT_HEIGHT}`;
  return html(
    "figure",
    { class: "trend muted small" },
    html("figcaption", {}, messages.monthlyPeak(peak)),
    svg(
      "svg",
      { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": labels.join(", ") },
      counts.map(renderBar),
    ),
    html(
      "p",
      { class: "row" },
      formatMonth(months[0]),
      months.length > 1 && html("span", { class: "align-end" }, formatMonth(months.at(-1))),
    ),
  );
}

for (const filter of filters) {
  filter.addEventListener("change", () => {
    replaceRouteState({ [filter.name]: filter.value });
    showView();
  });
}
overviewEvents.addEventListener("change", () => addOptions(categorySelect, getSortedCategories()));
