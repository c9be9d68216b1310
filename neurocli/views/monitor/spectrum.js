// The power spectrum: the median channel, within the range of them all.
import { byId, points, setText, svg } from "./dom.js";

const BANDS = [["δ", 1, 4], ["θ", 4, 8], ["α", 8, 13], ["β", 13, 30], ["γ", 30, 50]];
const [LEFT, TOP, BOTTOM, STEP_DB] = [26, 6, 18, 10];
const chart = byId("spectrum");
let latest = null;
let [floor, ceiling] = [0, 0];

export function showSpectrum(spectrum) {
  latest = spectrum;
  const { width, height } = chart.getBoundingClientRect();
  setText("spectrum-note", spectrum?.channels ? "dB µV²/Hz, median and range" : "");
  if (!spectrum?.channels) {
    chart.replaceChildren(svg("text", { x: "50%", y: "50%" }, spectrum ? "No usable channel" : "No signal"));
    return;
  }
  fitAxis(spectrum);
  const { hz, low, median, high } = spectrum;
  const bottom = height - BOTTOM;
  const x = (f) => LEFT + (Math.min(f, hz.at(-1)) / hz.at(-1)) * (width - LEFT - 8);
  const y = (db) => Math.min(bottom, TOP + ((ceiling - db) / (ceiling - floor)) * (bottom - TOP));
  const line = (values) => values.map((db, i) => [x(hz[i]), y(db)]);
  const parts = [];
  BANDS.filter(([, from]) => from < hz.at(-1)).forEach(([letter, from, to], i) => {
    if (i % 2 === 0) parts.unshift(svg("rect", { class: "stripe", x: x(from), y: TOP, width: x(to) - x(from), height: bottom - TOP }));
    parts.push(svg("text", { x: (x(from) + x(to)) / 2, y: bottom - 6 }, letter));
  });
  const tick = ceiling - floor > 50 ? 2 * STEP_DB : STEP_DB;
  for (let db = Math.floor(ceiling / tick) * tick; db >= floor; db -= tick) {
    parts.push(svg("path", { class: "rule", d: `M${LEFT} ${y(db)}H${x(Infinity)}` }));
    parts.push(svg("text", { class: "end", x: LEFT - 5, y: y(db) + 4 }, `${db}`.replace("-", "−")));
  }
  for (let f = 10; f <= hz.at(-1); f += 10) {
    parts.push(svg("text", { x: x(f), y: height - 3 }, f + 10 > hz.at(-1) ? `${f} Hz` : `${f}`));
  }
  parts.push(svg("polygon", { class: "area", points: points([...line(high), ...line(low).reverse()]) }));
  chart.replaceChildren(...parts, svg("polyline", { class: "curve", points: points(line(median)) }));
}

// The axis widens at once but narrows reluctantly, so that it does not flicker.
function fitAxis({ median, high }) {
  const top = Math.ceil(Math.max(...high) / STEP_DB) * STEP_DB;
  const bottom = Math.max(top - 8 * STEP_DB, Math.floor((Math.min(...median) - 5) / STEP_DB) * STEP_DB);
  if (top > ceiling || top < ceiling - STEP_DB) ceiling = top;
  if (bottom < floor || bottom > floor + STEP_DB) floor = bottom;
}

new ResizeObserver(() => showSpectrum(latest)).observe(chart.parentElement);
