// The buttons. Disabling one is a courtesy: the server decides what is allowed.
import { byId, html, minutes, sentence, setText, toast } from "./dom.js";

const SKIP_SECONDS = 10;
const SPEEDS = [0.25, 0.5, 1, 2, 4, 8];
const REQUESTS = {
  play: { type: "play" },
  pause: { type: "pause" },
  restart: { type: "restart" },
  back: { type: "skip", seconds: -SKIP_SECONDS },
  skip: { type: "skip", seconds: SKIP_SECONDS },
  disarm: { type: "disarm" },
  cancel: { type: "cancel" },
};
const REPEATABLE = ["back", "skip", "disarm"];
const BOUNCE_MS = 500;
const HEIRS = { play: "pause", pause: "play", send: "chat-text", cancel: "chat-text" }; // of the focus
let shownSpeed;
let unanswered = []; // marks and questions, oldest first

// The second click of a double click does nothing, even on a button that has just taken the first one's place.
function ignoreStrayPresses() {
  const onClick = (event) => {
    const button = event.target.closest("button, a");
    if (!button || !(button.ariaDisabled || (event.detail > 1 && !REPEATABLE.includes(button.id)))) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("click", onClick, { capture: true });
  document.addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.preventDefault());
}

// A box is emptied at once, ready for the next text, and gets back what was refused or may not have arrived.
export function restoreTyped(requests = unanswered) {
  for (const { type, text } of requests.toReversed()) {
    byId(`${type}-text`).value = `${text} ${byId(`${type}-text`).value}`.trim();
  }
  unanswered = unanswered.filter((request) => !requests.includes(request));
}

export function forgetTyped() {
  unanswered = [];
  byId("mark-form").reset();
}

export function wireControls(send, view) {
  ignoreStrayPresses();
  for (const [id, request] of Object.entries(REQUESTS)) byId(id).onclick = () => send(request);
  byId("speed").onchange = ({ target }) => send({ type: "speed", factor: Number(target.value) });
  byId("stop").onclick = () => {
    const isCostly = view.status.live || view.status.recording;
    if (!isCostly || confirm("End this session?")) send({ type: "stop" });
  };
  byId("report").onclick = () => {
    toast("Writing the report…", "", 120);
    send({ type: "report" });
  };
  for (const [type, otherwise] of [["mark", "mark"], ["chat", ""]]) {
    let sentAt = -Infinity;
    byId(`${type}-form`).onsubmit = (event) => {
      event.preventDefault();
      const input = byId(`${type}-text`);
      const typed = input.value.trim();
      const text = typed || (event.timeStamp - sentAt > BOUNCE_MS && otherwise); // Enter can bounce as well
      if (!text || !send({ type, text })) return;
      unanswered.push({ type, text: typed });
      [input.value, sentAt] = ["", event.timeStamp];
    };
  }
}

export function enableControls({ status, link, readOnly, isAnswering, isFresh }) {
  const { player, state } = status;
  const isRunning = ["streaming", "paused", "stalled", "connecting"].includes(state);
  const isPlaying = player && isRunning;
  const wasFocused = document.activeElement;
  const applies = {
    play: isPlaying && state === "paused",
    pause: isPlaying && state !== "paused",
    restart: player,
    back: player,
    skip: isPlaying && !(player.duration && player.position + SKIP_SECONDS >= player.duration),
    speed: isPlaying,
    stop: isRunning,
    mark: isRunning && status.connected,
    "mark-text": isRunning && status.connected,
    report: status.reportable,
    disarm: !isFresh || status.stim?.armed !== false || status.stim.loops?.length > 0, // also when that is not known
    "chat-text": true,
    send: !isAnswering,
  };
  for (const [id, does] of Object.entries(applies)) {
    const [control, isOff] = [byId(id), !does || readOnly || link !== "up"];
    const keepsFocus = control === wasFocused; // a disabled element would drop it
    Object.assign(control, { disabled: isOff && !keepsFocus, ariaDisabled: isOff && keepsFocus ? "true" : null });
  }
  byId("send").hidden = isAnswering;
  byId("cancel").hidden = !isAnswering;
  if (wasFocused.ariaDisabled || wasFocused.hidden) byId(HEIRS[wasFocused.id])?.focus({ preventScroll: true });
  byId("saved").hidden = !status.report;
  if (status.report) byId("saved").href = status.report + location.search;
  if (readOnly) setText("chat-hint", "Chat is off, because this monitor is read-only.");
  showPlayer(player);
}

function showPlayer(player) {
  const { position = 0, duration = null, speed = 1 } = player ?? {};
  setText("position", player ? minutes(position) + (duration ? ` / ${minutes(duration)}` : "") : "");
  Object.assign(byId("progress"), { hidden: !duration, max: duration || 1, value: position });
  if (speed === shownSpeed) return;
  shownSpeed = speed;
  const choices = [...new Set([...SPEEDS, speed])];
  byId("speed").replaceChildren(...choices.map((one) => html("option", { value: one }, one ? `${one}×` : "max")));
  byId("speed").value = speed;
}

export function showAnswer({ type, control, message, hint, subject, path, address }) {
  // A message that is too large to read is refused without a name, and only a typed one can be so large.
  const request = unanswered.find((one) => one.type === (control ?? one.type));
  if (type === "error") {
    restoreTyped(request ? [request] : []);
    toast(`${sentence(message)} ${hint}`, "bad", 12);
  } else if (control === "report") {
    const link = html("a", { href: address + location.search, target: "_blank", rel: "noreferrer" }, path);
    toast(`Saved ${subject ? `${subject}'s` : "the"} report as `, "good", 20, link);
  } else if (control === "disarm") toast("Disarmed.", "good", 4);
  unanswered = unanswered.filter((one) => one !== request);
}
