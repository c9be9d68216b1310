// The ticker, the last gesture and the last marker.
import { NULL, byId, html, isNumber, minutes, setText } from "./dom.js";

const MOST = { event: 100, own: 1000, arm: Infinity }; // of each group, so that none crowds out another
const EARLIEST_DATE = 1e8; // smaller times count from the start of a file that has no date
const WORDING = {
  label: ({ text, type }) => [type === "mark" ? "mark" : "marker", "mark", text],
  gesture: ({ gesture }) => ["gesture", "good", `${gesture}`.replaceAll("_", " ")],
  gap: ({ reason }) => ["gap", "warn", reason ?? "gap"],
  state: ({ state, reason }) => ["state", state === "stalled" ? "bad" : "", reason ? `${state}: ${reason}` : state],
  stim({ ok, sham, target, reason }) {
    if (sham) return ["sham", "", `pulse to ${target} withheld`];
    return ok ? ["pulse", "warn", `pulse to ${target}`] : [ok === false ? "refused" : "unsure", "bad", `${target}: ${reason}`];
  },
  arm({ ok, target, duration, reason, elsewhere }) {
    if (!ok) return ["refused", "bad", `${target} was not armed: ${reason}`];
    return ["armed", "bad", `${target}, for ${minutes(duration)}${elsewhere ? `, on session ${elsewhere}` : ""}`];
  },
  disarm: ({ target, reason, stop_sent: isStopped }) =>
    isStopped === false ? ["disarmed", "bad", `${target}: ${reason}; no stop command was sent`] : ["disarmed", "good", `${target}: ${reason}`],
};
let last = {};

const clock = (t) => (t > EARLIEST_DATE ? new Date(1000 * t).toTimeString().slice(0, 8) : minutes(t));

export function clearEvents() {
  last = {};
  byId("events").replaceChildren();
}

// These come all at once, since they are of every session and outlast each.
export function showArmEvents(events, own) {
  for (const item of byId("events").querySelectorAll(".arm")) item.remove();
  for (const event of events) addEvent({ ...event, elsewhere: event.session !== own && event.session }, "arm");
}

// The session numbers its events. Arms have no number, and go by when they arrived.
const isLater = (a, b) => (a.seq && b.seq ? a.seq > b.seq : a.rx > b.rx);

// Returns the event as the scope marks it, or null if it is listed already.
export function addEvent(event, group = event.type === "mark" ? "own" : "event") {
  const [word, tone, text] = WORDING[event.kind](event);
  const mark = { rx: Date.now() / 1000, ...event, tone, text: `${text}`, group };
  const list = byId("events");
  let older = list.firstChild;
  while (older && isLater(older.mark, mark)) older = older.nextSibling;
  if (mark.seq && older?.mark.seq === mark.seq) return null;
  const parts = [html("small", {}, clock(event.t)), html("b", {}, word), html("span", { title: text }, mark.text)];
  list.insertBefore(Object.assign(html("li", { class: `${tone} ${group}` }, ...parts), { mark }), older);
  list.getElementsByClassName(group)[MOST[group]]?.remove();
  if (!last[event.kind] || !isLater(last[event.kind], mark)) last[event.kind] = mark;
  return mark;
}

export function showAges(now) {
  for (const [id, event] of [["gesture", last.gesture], ["marker", last.label]]) {
    const age = event && isNumber(now) ? Math.max(0, now - event.t) : null;
    setText(id, event?.text ?? NULL);
    byId(id).title = event?.text ?? "";
    setText(`${id}-age`, age === null ? "" : `${age < 90 ? `${Math.round(age)} s` : `${Math.round(age / 60)} min`} ago`);
  }
}
