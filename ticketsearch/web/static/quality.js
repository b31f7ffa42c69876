// The quality view: precision@k with its interval, for each search mode.

import { callApi, createSignalSource } from "./api.js";
import { renderChart, renderMarker } from "./chart.js";
import { $, html, renderButton, renderError, renderNotice, setChildren, svg, withErrorHandling } from "./dom.js";
import { navigateTo } from "./router.js";
import { formatDecimal, messages } from "./i18n.js";

const statusSelect = $("#quality-status");
const notes = $("#quality-note");
const createSignal = createSignalSource();

export async function showView() {
  const signal = createSignal();
  const reports = [];
  setChildren($("#figures"));
  setChildren(notes, html("p", { class: "muted" }, messages.measuring));
  try {
    for (const mode of (await callApi("overview", { signal })).modes) {
      const quality = await callApi(`quality?${new URLSearchParams({ mode, status: statusSelect.value })}`, { signal });
      if (!quality.queries)
        return setChildren(notes, renderNotice("placeholder", messages.noLabels, messages.noLabelsHint));
      reports.push(quality);
      setChildren($("#figures"), renderFigure(reports), renderTable(reports));
    }
    setChildren(
      notes,
      html("p", { class: "muted" }, messages.measured(reports[0].queries, reports[0].labelled_queries)),
      reports.some((quality) => quality.unjudged) &&
        html(
          "div",
          { class: "notice warning row" },
          html("p", {}, messages.unjudged),
          renderButton(messages.labelUnjudged, poolUnjudgedHits),
        ),
    );
  } catch (error) {
    if (!signal.aborted) setChildren(notes, renderError(error, showView));
  }
}

export const focusView = () => $("#quality h1").focus();

const poolUnjudgedHits = withErrorHandling(async ({ target }) => {
  target.disabled = true;
  await callApi("labels/pool", { body: { k: 10, status: statusSelect.value } }).finally(
    () => (target.disabled = false),
  );
  navigateTo({ view: "label" });
});

function renderFigure(reports) {
  const renderLegendItem = ({ mode }) =>
    html(
      "span",
      {},
      svg("svg", { class: mode, viewBox: "-7 -7 14 14", "aria-hidden": true }, renderMarker(mode, 0, 0)),
      messages[mode],
    );
  return html(
    "figure",
    { class: "panel" },
    html("figcaption", { class: "row" }, reports.map(renderLegendItem)),
    renderChart(reports),
  );
}

function renderTable(reports) {
  const renderRow = (name, renderCell) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      reports.map((quality) => html("td", {}, renderCell(quality))),
    );
  const renderInterval = ({ mean, low, high }) => [
    formatDecimal(mean),
    " ",
    html("span", { class: "muted small" }, `${formatDecimal(low)}–${formatDecimal(high)}`),
  ];
  const head = html(
    "tr",
    {},
    html("td", {}),
    reports.map(({ mode }) => html("th", { scope: "col" }, messages[mode])),
  );
  const rows = reports[0].precision.map(({ k }, index) =>
    renderRow(`P@${k}`, (report) => renderInterval(report.precision[index])),
  );
  const body = html(
    "tbody",
    {},
    rows,
    renderRow(messages.withoutLabel, ({ unjudged }) => String(unjudged)),
  );
  return html("div", { class: "panel" }, html("table", {}, html("thead", {}, head), body));
}

statusSelect.addEventListener("change", showView);
