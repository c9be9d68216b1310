// The scrolling scope: its clock, its scale and its choice of channels.
import { byId, html, setText, shortened } from "./dom.js";
import { WINDOW_SECONDS, lookOf, paint } from "./scope-paint.js";
import { Tiles } from "./tiles.js";

const SCALES = [10, 20, 50, 100, 200, 500, 1000, 2000, 5000]; // µV from one row to the next
const LAG_SECONDS = 0.15; // behind the newest frame, so that uneven arrival does not show
const MAX_MARKS = 200;
const [LEGIBLE_ROWS, MOST_ROWS] = [16, 64];
const CALM_MS = 500;
const LEAST_FRAME_MS = 10; // a 120 Hz screen gets every other frame; below 60 a second, scrolling judders
const calm = matchMedia("(prefers-reduced-motion: reduce)"); // then it steps instead of scrolling
const canvas = byId("scope");

let [names, tiles, marks, quality] = [[], null, [], {}];
let [look, shown, speed, autoScale, scaledAt, lastFrame] = [null, null, 1, null, 0, 0];
let [isDirty, status] = [true, {}];

export function reset(layout) {
  const isSameMontage = String(names) === String(layout.channels);
  [names, tiles, shown, autoScale] = [layout.channels, new Tiles(layout), null, null];
  if (!isSameMontage) offerGroups();
  setText("scope-note", names.length ? describe(layout) : "");
  restyle();
}

function describe({ all_channels: all, rate, band: [low, high] }) {
  const count = all.length > names.length ? `first ${names.length} of ${all.length}` : names.length;
  const band = high ? `${low}–${high} Hz` : low ? `above ${low} Hz` : "unfiltered";
  return `${count} channel${all.length > 1 ? "s" : ""} at ${+rate.toFixed(1)} Hz · shown ${band}`;
}

// Many rows are too thin to read, so a large montage opens on a spread of its channels.
function offerGroups() {
  const stride = Math.ceil(names.length / LEGIBLE_ROWS);
  const option = (label, ...range) => html("option", { value: range.join() }, label);
  const options = stride > 1 ? [option(`1 in ${stride}`, 0, names.length, stride)] : [];
  for (const size of [MOST_ROWS, LEGIBLE_ROWS]) {
    for (let first = 0; first < names.length; first += size) {
      const last = Math.min(first + size, names.length);
      options.push(option(last - first === names.length ? "All" : `${first + 1}–${last}`, first, last, 1));
    }
  }
  byId("group").replaceChildren(...options);
  byId("group-label").hidden = stride <= 1;
}

function chosenRows() {
  const [first, last, stride] = byId("group").value.split(",").map(Number);
  return [...names.keys()].slice(first, last).filter((channel) => channel % stride === 0);
}

export function addFrame(frame) {
  tiles.add(frame);
  tiles.forgetBefore(tiles.newest - 2 * WINDOW_SECONDS);
}

export function clearMarks() {
  marks = [];
}

export function addMark(mark) {
  if (mark.kind === "state") return;
  const alike = marks.filter(({ group }) => group === mark.group);
  if (alike.length >= MAX_MARKS) marks.splice(marks.indexOf(alike[0]), 1);
  marks.push({ ...mark, text: shortened(mark.text, 28) });
  isDirty = true;
}

export function follow(newest, channels) {
  [status, speed, quality, isDirty] = [newest, newest.player?.speed || 1, channels, true];
}

export function restyle() {
  look = null;
}

function rescale(now) {
  if (autoScale && now - scaledAt < 2000) return;
  scaledAt = now;
  const wanted = tiles.typicalSize() * Math.min(1.1, 8 / chosenRows().length + 0.1); // thin rows may overlap
  if (!wanted || (autoScale > 0.8 * wanted && autoScale < 2.8 * wanted)) return;
  autoScale = SCALES.find((scale) => scale >= wanted) ?? SCALES.at(-1);
  restyle();
}

// Runs at the session's pace, and leans towards the data rather than jumping with each frame.
function advance(elapsed) {
  if (status.state === "paused") return tiles.newest;
  const behind = tiles.newest - LAG_SECONDS * speed - shown;
  if (shown === null || calm.matches || Math.abs(behind) > Math.max(1, speed)) return tiles.newest - LAG_SECONDS * speed;
  return Math.min(tiles.newest, shown + Math.max(0, speed + 2 * behind) * Math.min(elapsed, 0.25));
}

function animate(now) {
  requestAnimationFrame(animate);
  if (look && now - lastFrame < (calm.matches ? CALM_MS : LEAST_FRAME_MS)) return;
  const before = shown;
  if (tiles?.newest != null) {
    rescale(now);
    shown = advance((now - lastFrame) / 1000);
  }
  lastFrame = now;
  if (look && !isDirty && shown === before) return;
  look ??= lookOf(canvas, chosenRows(), Number(byId("scale").value) || autoScale || 100);
  paint(canvas, look, { tiles, shown, marks, names, quality, now: status.t });
  isDirty = false;
}

byId("scale").append(...SCALES.map((scale) => html("option", { value: scale }, `${scale} µV`)));
byId("scale").onchange = byId("group").onchange = () => {
  autoScale = null;
  restyle();
};
new ResizeObserver(restyle).observe(canvas);
requestAnimationFrame(animate);
