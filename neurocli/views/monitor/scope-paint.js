// Paints one frame of the scope. Lengths are in the screen's own pixels, so that tiles meet exactly.
import { shortened } from "./dom.js";
import { TILE_SECONDS } from "./tiles.js";

export const WINDOW_SECONDS = 8;
const [LEFT, RIGHT, TOP, BOTTOM] = [58, 58, 20, 18];
const SIGNS = { noisy: ["▲", "warn"], flat: ["▬", "bad"], railed: ["✕", "bad"] };

// All that stays the same from one frame to the next. A tile is redrawn when this is replaced.
export function lookOf(canvas, rows, microvolts) {
  const px = devicePixelRatio;
  const style = getComputedStyle(canvas);
  const names = ["card", "line", "ink", "muted", "trace", "good", "warn", "bad", "mark"];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  [canvas.width, canvas.height] = [Math.round(canvas.clientWidth * px), Math.round(canvas.clientHeight * px)];
  const [left, top] = [Math.round(LEFT * px), Math.round(TOP * px)];
  const width = Math.max(1, canvas.width - left - Math.round(RIGHT * px));
  const height = Math.max(1, canvas.height - top - Math.round(BOTTOM * px));
  const headroom = 0.04 * height; // for the blinks of the outer rows
  const rowHeight = (height - 2 * headroom) / rows.length;
  return {
    ...{ px, left, top, width, height, rows, rowHeight, microvolts, colours },
    tileWidth: Math.ceil((width * TILE_SECONDS) / WINDOW_SECONDS),
    middleOf: (row) => headroom + (row + 0.5) * rowHeight,
    lineWidth: rows.length > 16 ? Math.max(1, 0.6 * px) : 1.15 * px,
    colour: colours.trace,
    font: `${11 * px}px ${style.fontFamily}`,
  };
}

export function paint(canvas, look, scene) {
  const pen = Object.assign(canvas.getContext("2d", { alpha: false }), { font: look.font, textBaseline: "middle" });
  pen.fillStyle = look.colours.card;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  if (!look.rows.length) return;
  pen.save();
  pen.translate(look.left, look.top);
  paintTime(pen, look);
  paintNames(pen, look, scene);
  paintScale(pen, look);
  pen.beginPath();
  pen.rect(0, -look.top, look.width, canvas.height);
  pen.clip();
  if (scene.shown !== null) {
    paintTraces(pen, look, scene);
    paintMarks(pen, look, scene);
  }
  pen.restore();
}

function write(pen, text, x, y, colour, textAlign, most) {
  Object.assign(pen, { fillStyle: colour, textAlign }).fillText(text, x, y, most);
}

function paintTime(pen, { width, height, tileWidth, px, colours }) {
  const second = tileWidth / TILE_SECONDS;
  for (let ago = 0; ago * second <= width; ago++) {
    pen.fillStyle = colours.line;
    pen.fillRect(width - ago * second, 0, Math.round(px), height);
    if (second < 40 * px && ago % 2) continue;
    write(pen, ago ? `−${ago} s` : "now", width - ago * second, height + 11 * px, colours.muted, "center");
  }
}

// Where rows are too thin for every name, the faulty channels get theirs first.
function paintNames(pen, { rows, rowHeight, middleOf, left, px, colours }, { names, quality }) {
  const signOf = (row) => SIGNS[quality[names[rows[row]]]?.state];
  const named = [];
  for (const row of [...rows.keys()].sort((a, b) => !signOf(a) - !signOf(b))) {
    if (named.some((other) => Math.abs(other - row) * rowHeight < 11 * px)) continue;
    named.push(row);
    const [sign, tone] = signOf(row) ?? ["", "ink"];
    write(pen, `${sign} ${shortened(names[rows[row]], 9)}`.trim(), -8 * px, middleOf(row), colours[tone], "right", left - 8 * px);
  }
}

function paintScale(pen, { width, height, rowHeight, microvolts, px, colours }) {
  const rowsTall = [0.1, 0.2, 0.5, 1, 2, 5, 10].find((share) => share * rowHeight >= 22 * px) ?? 10;
  const bar = rowsTall * rowHeight;
  pen.fillStyle = colours.muted;
  pen.fillRect(width + 8 * px, height - bar, 2 * px, bar);
  write(pen, `${+(rowsTall * microvolts).toFixed(1)} µV`, width + 14 * px, height - bar / 2, colours.muted, "left", 44 * px);
}

function paintTraces(pen, look, { tiles, shown }) {
  const last = Math.floor(shown / TILE_SECONDS);
  let x = look.width - Math.round((shown / TILE_SECONDS - last) * look.tileWidth);
  pen.globalAlpha = look.rows.length > 16 ? 0.75 : 1;
  for (let index = last; x > -look.tileWidth; index--, x -= look.tileWidth) {
    const picture = tiles.picture(index, look);
    if (picture) pen.drawImage(picture, x, 0);
  }
  pen.globalAlpha = 1;
}

// Where texts would overlap, a person's own newest mark wins, and otherwise the earliest event.
function paintMarks(pen, { width, height, top, tileWidth, px, colours }, { marks, shown, now }) {
  const second = tileWidth / TILE_SECONDS;
  const own = marks.filter(({ group }) => group === "own").reverse();
  const others = marks.filter(({ group }) => group !== "own").sort((a, b) => a.t - b.t);
  const written = [];
  for (const { t, text, tone, duration, group } of [...own, ...others]) {
    let x = Math.round(width + (t - shown) * second);
    if (t <= now) x = Math.min(x, width - Math.round(px)); // the present is a little past the newest sample
    const end = x + Math.max(0, duration || 0) * second;
    if (x > width || end < 0) continue;
    const colour = (pen.fillStyle = colours[tone || "muted"]);
    pen.globalAlpha = group === "own" ? 1 : 0.6;
    pen.fillRect(x, -2 * px, Math.round(px), height + 2 * px);
    pen.globalAlpha = 1;
    pen.fillRect(Math.max(x, 0), -2 * px, Math.min(end, width) - Math.max(x, 0), 2 * px);
    const length = pen.measureText(text).width;
    const start = Math.max(0, Math.min(x, width - length));
    if (written.some(([from, to]) => start < to + 6 * px && from < start + length + 6 * px)) continue;
    write(pen, text, start, -top / 2 - px, colour, "left");
    written.push([start, start + length]);
  }
}
