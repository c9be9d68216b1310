// Routes the monitor's messages to the panels.
import { showBands } from "./bands.js";
import { showChat } from "./chat.js";
import { showContact } from "./contact.js";
import { enableControls, showAnswer, wireControls } from "./controls.js";
import { addEvent, clearEvents, showAges } from "./events.js";
import { showGauges } from "./gauges.js";
import { connect } from "./link.js";
import { showPose } from "./pose.js";
import * as scope from "./scope.js";
import { showSpectrum } from "./spectrum.js";
import { showStatus } from "./status.js";
import { followTheme } from "./theme.js";

const NO_LAYOUT = { streams: null, channels: [], all_channels: [], positions: {} };
const NO_READINGS = { metrics: {}, missing: {}, spoiled: [], quality: {} };
const view = { link: "opening", readOnly: false, isAnswering: false, status: {}, layout: NO_LAYOUT, readings: NO_READINGS };

function show() {
  showStatus(view);
  enableControls(view);
  showGauges(view.readings);
  showBands(view.readings);
  showContact(view.layout, view.readings.quality);
  showPose(view.layout, view.readings);
  showAges(view.status.t);
  scope.follow(view.status, view.readings.quality);
}

const handlers = {
  hello(message) {
    view.readOnly = message.read_only;
    document.title = `${message.session} · neuro monitor`;
  },
  layout(layout) {
    view.layout = layout;
    scope.reset(layout);
    clearEvents();
    showSpectrum(null);
  },
  status(status) {
    // A pause is for looking, so the last readings stay, dimmed.
    if (status.state !== "paused" || status.sid !== view.status.sid) view.readings = status;
    view.status = status;
    show();
  },
  chat(chat) {
    view.isAnswering = chat.busy;
    showChat(chat);
    enableControls(view);
  },
  event: (event) => scope.addMark(addEvent(event)),
  traces: scope.addFrame,
  spectrum: showSpectrum,
  done: showAnswer,
  error: showAnswer,
};

function setLink(link) {
  if (link === view.link) return;
  view.link = link;
  if (link !== "up") view.readings = NO_READINGS;
  show();
}

followTheme(scope.restyle);
wireControls(connect((message) => handlers[message.type]?.(message), setLink), view);
show();
