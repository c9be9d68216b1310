// The head's tilt, as in a mirror.
import { NULL, byId, isNumber, setText } from "./dom.js";

const FACE_TRAVEL = 30;
const degrees = (value) => (isNumber(value) ? `${Math.round(value)}°`.replace("-", "−") : NULL);

export function showPose({ streams }, { metrics, missing }) {
  const { head_pitch: pitch, head_roll: roll } = metrics;
  const isKnown = isNumber(pitch) && isNumber(roll);
  byId("pose").classList.toggle("absent", !isKnown);
  byId("pose-head").style.transform = `rotate(${isKnown ? roll : 0}deg)`;
  byId("pose-face").style.transform = `translateY(${isKnown ? FACE_TRAVEL * Math.sin((pitch * Math.PI) / 180) : 0}px)`;
  const hasNoSensor = streams && !streams.includes("motion");
  setText("pose-text", hasNoSensor ? "No motion sensor" : `pitch ${degrees(pitch)} · roll ${degrees(roll)}`);
  byId("pose-text").title = missing.head_pitch ?? "";
}
