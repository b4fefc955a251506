// How each status of a run or step looks. Each has its own shape as well as a colour.
import { el } from "./dom.js";
import { icon } from "./icons.js";

const LOOKS = {
  failed: ["bad", "cross"],
  waiting: ["warn", "pause"],
  rejected: ["bad", "barred"],
  retrying: ["warn", "retry"],
  running: ["busy", "spinner"],
  partially_succeeded: ["warn", "alert"],
  aborted: ["idle", "halt"],
  succeeded: ["good", "check"],
  queued: ["idle", "clock"],
  enqueued: ["idle", "clock"],
  skipped: ["idle", "skip"],
  not_started: ["idle", "ring"],
};

/** Every status, the one that most needs a person's attention first. */
export const BY_URGENCY = Object.keys(LOOKS);

export function isLive(label) {
  return ["not_started", "queued", "running", "retrying", "waiting"].includes(label);
}

export function tone(label) {
  return LOOKS[label][0];
}

export function statusText(label) {
  return label[0].toUpperCase() + label.slice(1).replace("_", " ");
}

export function statusIcon(label) {
  return icon(LOOKS[label][1]);
}

export function statusBadge(label) {
  return el("span", { class: `badge ${tone(label)}` }, statusIcon(label), statusText(label));
}
