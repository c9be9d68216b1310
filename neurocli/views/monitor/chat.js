// The conversation with the companion.
import { byId, html, setText } from "./dom.js";

function paragraphs({ prompt, notes, tools, text, error }, isWaiting) {
  return [
    ["prompt", prompt],
    ...notes.map((note) => ["warn", note]),
    tools.length && ["note", `Used: ${tools.join(", ")}`],
    text ? ["answer", text] : isWaiting && ["note", "Thinking…"],
    error && ["bad", `${error.message[0].toUpperCase()}${error.message.slice(1)}.\n${error.hint}`],
  ].filter(Boolean);
}

export function showChat({ turns, busy }) {
  const log = byId("turns");
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const wanted = turns.flatMap((turn) => paragraphs(turn, busy && turn === turns.at(-1)));
  wanted.forEach(([kind, text], i) => {
    const paragraph = log.children[i] ?? log.appendChild(html("p", {}));
    paragraph.className = kind;
    setText(paragraph, text);
  });
  while (log.children.length > wanted.length) log.lastChild.remove();
  log.setAttribute("aria-busy", busy);
  if (isAtEnd) log.scrollTop = log.scrollHeight;
  byId("chat-hint").hidden = turns.length > 0;
  setText("model", turns.findLast((turn) => turn.model)?.model ?? "");
}
