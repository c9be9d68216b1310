// Routes the monitor's messages to the panels.
import { showBands } from "./bands.js";
import { showChat } from "./chat.js";
import { showContact } from "./contact.js";
import { enableControls, forgetTyped, restoreTyped, showAnswer, wireControls } from "./controls.js";
import { hideToast } from "./dom.js";
import { addEvent, clearEvents, showAges, showArmEvents } from "./events.js";
import { showDecisions, showGauges } from "./gauges.js";
import { connect } from "./link.js";
import { showPose } from "./pose.js";
import * as scope from "./scope.js";
import { showSpectrum } from "./spectrum.js";
import { showStatus } from "./status.js";
import { followTheme } from "./theme.js";

const NO_LAYOUT = { streams: null, channels: [], all_channels: [], positions: {} };
const NO_READINGS = { metrics: {}, missing: {}, spoiled: [], quality: {} };
const FRESH_MS = 3000; // a status comes several times a second, and traces may flow on without one
const view = { link: "opening", readOnly: false, isAnswering: false };
let aging, typedFor;

// `owner` is the session that the panels show. They keep it after its end, and so keep its name.
function clear() {
  Object.assign(view, { status: {}, owner: {}, isFresh: false, readings: NO_READINGS });
  clearEvents();
  showChat({ turns: [], busy: false });
  scope.clearMarks();
  hideToast();
  handlers.layout(NO_LAYOUT);
}

function show() {
  showStatus(view);
  enableControls(view);
  showGauges(view.readings);
  showDecisions(view.readings);
  showBands(view.readings);
  showContact(view.layout, view.readings.quality);
  showPose(view.layout, view.readings);
  showAges(view.status.t);
  scope.follow(view.status, view.readings.quality);
}

function showEvent(event) {
  const mark = addEvent(event);
  if (mark) scope.addMark(mark);
}

const handlers = {
  hello(message) {
    view.readOnly = message.read_only;
    document.title = `${message.session} · neuro monitor`;
    clear();
  },
  clear,
  layout(layout) {
    view.layout = layout;
    scope.reset(layout);
    showSpectrum(null);
    show();
  },
  status(status) {
    if (status.connected) {
      if (typedFor && typedFor !== status.sid) forgetTyped();
      [view.owner, typedFor] = [status, status.sid];
    }
    Object.assign(view, { status, readings: status, isFresh: true });
    clearTimeout(aging);
    aging = setTimeout(() => {
      Object.assign(view, { isFresh: false, readings: NO_READINGS });
      show();
    }, FRESH_MS);
    show();
  },
  chat(chat) {
    view.isAnswering = chat.busy;
    showChat(chat);
    enableControls(view);
  },
  event: showEvent,
  mark: showEvent,
  arms: ({ events }) => showArmEvents(events, view.status.session),
  traces: scope.addFrame,
  spectrum: showSpectrum,
  done: showAnswer,
  error: showAnswer,
};

function setLink(link) {
  if (link === view.link) return;
  view.link = link;
  if (link !== "up") {
    Object.assign(view, { isFresh: false, readings: NO_READINGS });
    restoreTyped();
  }
  show();
}

followTheme(scope.restyle);
wireControls(connect((message) => handlers[message.type]?.(message), setLink), view);
clear();
