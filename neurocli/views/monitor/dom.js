// Builds elements. Text only ever goes in as text, so no label or answer can become markup.

export const NULL = "—";
export const byId = (id) => document.getElementById(id);
export const isNumber = Number.isFinite;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Unchanged text is left alone, so that it can be selected and is not read out again.
export function setText(target, text) {
  const element = typeof target === "string" ? byId(target) : target;
  if (element.textContent !== text) element.textContent = text;
}

export const points = (pairs) => pairs.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

export function minutes(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const two = (number) => String(number).padStart(2, "0");
  const [hours, rest] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${two(rest)}` : rest}:${two(whole % 60)}`;
}

export const sentence = (text) => (text ? `${text[0].toUpperCase()}${text.slice(1)}.` : "");

// Cuts between whole letters, so that no emoji or accent is split.
const letters = new Intl.Segmenter();
export function shortened(text, most) {
  const cuts = [];
  for (const { index } of letters.segment(text)) if (cuts.push(index) > most) return `${text.slice(0, cuts[most - 1])}…`;
  return text;
}

let toastTimer;

export function hideToast() {
  Object.assign(byId("toast"), { hidden: true, textContent: "" });
}

export function toast(text, tone = "", seconds = 8, ...links) {
  Object.assign(byId("toast"), { hidden: false, className: tone }).replaceChildren(text, ...links);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hideToast, seconds * 1000);
}

// A finger cannot hover, so a tap shows the same text. Another tap puts it away.
document.addEventListener("click", ({ target }) => {
  if (target.closest("button, a") || !getSelection().isCollapsed) return;
  const text = target.closest("[title]")?.title || target.closest("g")?.querySelector("title")?.textContent;
  if (text) toast(text);
  else if (target.id === "toast") hideToast();
});
