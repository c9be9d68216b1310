// The conversation with the companion.
import { byId, html, sentence, setText } from "./dom.js";

const HARMLESS = new Set("p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td".split(" "));

// Rebuilds an answer from harmless elements, without their attributes. An address can carry data away, so links
// and images become text. The parsed document is inert: it loads nothing and runs nothing.
function rebuilt(node) {
  if (node.nodeType === Node.TEXT_NODE) return [node.data];
  const [tag, children] = [node.localName, [...node.childNodes].flatMap(rebuilt)];
  if (HARMLESS.has(tag)) return [html(tag, tag === "ol" ? { start: node.start } : {}, ...children)];
  if (/^h[1-6]$/.test(tag)) return [html("h3", {}, ...children)];
  if (tag === "img") return [`${node.alt || "image"} (${node.getAttribute("src")})`];
  const address = tag === "a" && node.getAttribute("href");
  return address && address !== node.textContent ? [...children, ` (${address})`] : children;
}

function paragraphs({ prompt, notes, tools, html: answer, error }, isWaiting) {
  return [
    ["prompt", prompt],
    ...notes.map((note) => ["warn", note]),
    tools.length && ["note", `Used: ${tools.join(", ")}`],
    answer ? ["answer", answer] : isWaiting && ["note", "Thinking…"],
    error && ["bad", `${sentence(error.message)}\n${error.hint}`],
  ].filter(Boolean);
}

export function showChat({ turns, busy }) {
  const log = byId("turns");
  const isNewQuestion = turns.length > log.querySelectorAll(".prompt").length;
  const isAtEnd = isNewQuestion || log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const wanted = turns.flatMap((turn) => paragraphs(turn, busy && turn === turns.at(-1)));
  wanted.forEach(([kind, text], i) => {
    const block = log.children[i] ?? log.appendChild(html("div", { dir: "auto" }));
    if (block.className === kind && block.source === text) return; // so that it can be selected
    Object.assign(block, { className: kind, source: text });
    block.replaceChildren(...(kind === "answer" ? rebuilt(new DOMParser().parseFromString(text, "text/html").body) : [text]));
  });
  while (log.children.length > wanted.length) log.lastChild.remove();
  log.setAttribute("aria-busy", busy);
  if (isAtEnd) log.scrollTop = log.scrollHeight;
  byId("chat-hint").hidden = turns.length > 0;
  setText("model", turns.findLast((turn) => turn.model)?.model ?? "");
}
