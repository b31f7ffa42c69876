// Precision@k as SVG: a line for each mode, and a bar for each interval.

import { svg } from "./dom.js";
import { formatDecimal, messages } from "./i18n.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [480, 340, 38, 10, 48];
// Modes differ in marker shape too, for colour-blind users.
const MARKER_PATHS = {
  hybrid: "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
  semantic: "m-4-4h8v8h-8z",
  keyword: "m0-5 5 9h-10z",
};

export const renderMarker = (mode, x, y, ...children) =>
  svg("path", { class: "point", d: `M${x} ${y}${MARKER_PATHS[mode]}` }, children);

export function renderChart(reports) {
  const kValues = reports[0].precision.map(({ k }) => k);
  const scaleX = (k) => LEFT + ((k - 0.5) / kValues.length) * (WIDTH - LEFT);
  const scaleY = (fraction) => TOP + (1 - fraction) * (HEIGHT - TOP - BOTTOM);

  const grid = [0, 0.2, 0.4, 0.6, 0.8, 1].map((fraction) => [
    svg("path", { class: "grid", d: `M${LEFT} ${scaleY(fraction)}H${WIDTH}` }),
    svg("text", { x: LEFT - 8, y: scaleY(fraction) + 4, "text-anchor": "end" }, formatDecimal(fraction, 1)),
  ]);
  const ticks = kValues.map((k) =>
    svg("text", { x: scaleX(k), y: scaleY(0) + 20, "text-anchor": "middle" }, String(k)),
  );
  const series = reports.map(({ mode, precision }, index) => {
    const getOffsetX = (k) => scaleX(k) + 10 * (index - (reports.length - 1) / 2); // keeps error bars from overlapping
    return svg(
      "g",
      { class: mode },
      svg("polyline", { points: precision.map(({ k, mean }) => `${getOffsetX(k)},${scaleY(mean)}`).join(" ") }),
      precision.map(({ k, mean, low, high }) => [
        svg("path", { class: "interval", d: `M${getOffsetX(k) - 3} ${scaleY(low)}h6m-3 0V${scaleY(high)}m-3 0h6` }),
        renderMarker(
          mode,
          getOffsetX(k),
          scaleY(mean),
          svg("title", {}, `${messages[mode]}, P@${k}: ${formatDecimal(mean)}`),
        ),
      ]),
    );
  });
  const axis = svg("text", { x: (LEFT + WIDTH) / 2, y: HEIGHT - 6, "text-anchor": "middle" }, messages.axis);
  const frame = { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": messages.chart };
  return svg("svg", frame, grid, ticks, axis, series);
}
