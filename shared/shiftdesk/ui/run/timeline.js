// The steps as bars on one time axis, in the order in which they started.
import { el, fill, redraw, update } from "../dom.js";
import { duration } from "../format.js";
import { isLive } from "../status.js";
import { picker, reveal, timeTaken } from "./picker.js";

export function timelineTab(onPick) {
  const content = (step) => [el("span", { class: "track" }, step.startedAtMs && el("i")), timeTaken(step)];
  const rows = picker({ kind: "pick-row", onPick, content });
  const scale = el("span", { class: "track" });
  const axis = el("div", { class: "timeline-axis", "aria-hidden": true }, scale);
  const node = el("div", { class: "sheet timeline", role: "group", "aria-label": "Steps in time" });

  function draw(run, chosen, moved) {
    const steps = [...run.steps, ...Object.values(run.handlers ?? {})];
    const started = steps.filter((step) => step.startedAtMs).sort((a, b) => a.startedAtMs - b.startedAtMs);
    const endOf = (step) => (isLive(step.statusLabel) ? Date.now() : (step.finishedAtMs ?? step.startedAtMs));
    const origin = started[0]?.startedAtMs;
    const span = Math.max(1, ...started.map((step) => endOf(step) - origin));
    const share = (milliseconds) => `${(100 * Math.max(milliseconds, 0)) / span}%`;
    const buttons = rows.draw([...started, ...steps.filter((step) => !step.startedAtMs)], chosen);
    for (const step of started) {
      const style = {
        "--from": share(step.startedAtMs - origin),
        "--for": share(endOf(step) - step.startedAtMs),
      };
      update(rows.button(step.name), { style });
    }
    redraw(scale, span, () => ["0", duration(span / 2), duration(span)].map((mark) => el("span", {}, mark)));
    fill(node, started.length > 0 && axis, buttons);
    if (moved) reveal(node, rows.button(chosen));
  }

  return { node, draw };
}
