// The header, the banner over the scope, and the ambient line.
import { NULL, byId, html, isNumber, minutes, sentence, setText } from "./dom.js";

// A word, its tone, and for what needs saying aloud a title and a text.
function condition({ link, status, layout, isFresh }) {
  if (link === "refused") return ["Link expired", "bad", "This link has expired", "For the new one, run: neuro monitor list"];
  if (link === "down") return ["Reconnecting", "bad", "The monitor is not answering", "Reconnecting…"];
  if (status.state && !isFresh) return ["No answer", "bad", "The session is not answering", "Waiting for it…"];
  const reason = sentence(status.reason);
  switch (status.state) {
    case "streaming":
      return ["Streaming", "good", layout.streams && !layout.channels.length && "This source has no raw EEG", ""];
    case "paused":
      return ["Paused", "warn"];
    case "stalled":
      return ["Stalled", "bad", "The signal has stalled", reason || "No samples are arriving."];
    case "stopped":
      return ["Stopped", "", "The session has ended", reason];
    case "none": {
      const flag = status.session === "default" ? "" : ` -s ${status.session}`;
      return ["No session", "", "Waiting for a session", `${sentence(status.last_error)} Start one, for example: neuro start sim${flag}`];
    }
    default:
      return ["Connecting", "warn", status.state && "Connecting to the source", reason];
  }
}

// What may have changed since it was last heard is not shown as the present.
function badges({ status, readOnly, isFresh }) {
  const now = isFresh ? status : {};
  const kind = status.live ? "Live" : status.simulated ? "Simulated" : "Replayed";
  return [
    typeof status.live === "boolean" && [kind, status.live ? "good" : "mark"],
    now.recording && ["Recording", "bad"],
    ...(now.stim?.arms ?? []).map((arm) => [`Armed: ${arm.target}, ${minutes(arm.expires_in)} left`, "bad"]),
    !now.stim && ["Arm state unknown", "bad", "To be sure, run: neuro stim disarm"],
    isNumber(now.battery) && [`Battery ${Math.round(now.battery)}%`, now.battery < 15 ? "warn" : ""],
    status.warnings?.length && [`${status.warnings.length} warning(s)`, "warn", status.warnings.join("\n")],
    readOnly && ["Read-only", ""],
  ].filter(Boolean);
}

let shownBadges;

export function showStatus(view) {
  const { status, owner, isFresh } = view;
  const [word, tone, title, text] = condition(view);
  setText("state", word);
  byId("state").className = `badge ${tone}`;
  Object.assign(byId("banner"), { hidden: !title, className: tone === "bad" ? tone : "" });
  setText("banner-title", title || "");
  setText("banner-text", text || "");
  document.body.classList.toggle("stale", !isFresh || status.state !== "streaming");

  const session = status.session !== "default" && status.session;
  const { source, subject } = status.sid ? status : owner;
  setText("source", [session, source?.replace(/^([\w-]+:)?.*\//, "$1"), subject].filter(Boolean).join(" · "));
  const now = badges(view);
  if (shownBadges !== (shownBadges = JSON.stringify(now))) {
    const badge = ([label, kind, title = ""]) => html("span", { class: `badge ${kind}`, title }, label);
    byId("badges").replaceChildren(...now.map(badge));
  }
  setText("ambient", (isFresh && status.ambient) || NULL);
  setText("ambient-note", sentence(status.ambient_note));
  byId("ambient-note").hidden = !status.ambient_note;
}
