// The 10-20 head map. Each state has a shape of its own as well as a colour.
import { byId, html, setText, svg } from "./dom.js";

const RIM = 96;
const MOST_NAMED = 21;
const CIRCLE = "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0";
const SHAPES = {
  good: CIRCLE,
  noisy: "M0-1.1L1.15 .9H-1.15z",
  flat: "M-1.1-.35H1.1V.35H-1.1z",
  railed: "M-1-.6L-.6-1 0-.4 .6-1 1-.6 .4 0 1 .6 .6 1 0 .4-.6 1-1 .6-.4 0z",
  unknown: CIRCLE,
};
let shown;

function symbol(state, x = 0, y = 0, size = 1) {
  const transform = `translate(${x} ${y}) scale(${size})`;
  return svg("path", { class: `electrode ${state}`, d: SHAPES[state], transform, "stroke-width": 0.16 });
}

const keyed = (tag, state, text, title = "") =>
  html(tag, { title }, svg("svg", { viewBox: "-1.3 -1.3 2.6 2.6", "aria-hidden": true }, symbol(state)), text);

export function showContact({ all_channels: names, positions }, quality) {
  const channels = names.map((name) => {
    const { state, reason } = quality[name] ?? {};
    const known = Object.hasOwn(SHAPES, state) ? state : "unknown";
    const place = Object.hasOwn(positions, name) && positions[name];
    return { name, place, state: known, title: `${name}: ${known}${reason ? ` (${reason})` : ""}` };
  });
  if (shown === (shown = JSON.stringify(channels))) return;
  const [placed, unplaced] = [channels.filter((one) => one.place), channels.filter((one) => !one.place)];
  drawHead(placed, unplaced.length);
  byId("unplaced").replaceChildren(...unplaced.map((one) => keyed("li", one.state, one.name, one.title)));
  Object.assign(byId("unplaced"), { hidden: !unplaced.length, className: placed.length ? "beside" : "" });

  // A crowded map has no room for names, so the legend names the faulty electrodes.
  const keys = Object.keys(SHAPES).flatMap((state) => {
    const found = channels.filter((one) => one.state === state).map((one) => one.name);
    const isNamed = placed.length > MOST_NAMED && !["good", "unknown"].includes(state);
    return found.length ? [keyed("span", state, `${found.length} ${state}${isNamed ? `: ${found.join(", ")}` : ""}`)] : [];
  });
  byId("legend").replaceChildren(...keys);
  setText("contact-note", unplaced.length && !placed.length ? "no 10-20 names" : "");
}

function drawHead(placed, unplacedCount) {
  const map = byId("contact");
  const isNamed = placed.length <= MOST_NAMED;
  const size = placed.length <= 8 ? 9 : placed.length <= 70 ? 5.8 : 3.5;
  const electrodes = placed.map(({ name, place, state, title }) => {
    const [x, y] = [RIM * place[0], -RIM * place[1]];
    const label = isNamed ? [svg("text", { x, y: y + (size > 6 ? 25 : 18) }, name.split("-")[0])] : [];
    return svg("g", {}, svg("title", {}, title), symbol(state, x, y, size), ...label);
  });
  map.replaceChildren(
    svg("path", { class: "skull", d: "M-13-94L0-112 13-94M-95-16q-13-4-12 16t12 16M95-16q13-4 12 16t-12 16" }),
    svg("circle", { class: "skull", r: RIM }),
    svg("circle", { class: "rule", r: 0.8 * RIM }),
    svg("path", { class: "rule", d: `M0 ${-RIM}V${RIM}M${-RIM} 0H${RIM}` }),
    ...electrodes,
  );
  map.toggleAttribute("hidden", unplacedCount > 0 && !placed.length);
  map.classList.toggle("beside", unplacedCount > 0);
  map.classList.toggle("crowded", placed.length > 8);
  const faulty = placed.filter((one) => one.state !== "good").map((one) => one.title);
  map.setAttribute("aria-label", ["Contact at each electrode", ...faulty].join(". "));
}
