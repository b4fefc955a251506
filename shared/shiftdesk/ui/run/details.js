// What a run was given and what it produced.
import { el, redraw } from "../dom.js";
import { moment } from "../format.js";

export function detailsTab(ref) {
  const node = el("div", { class: "card stack" });

  function draw(run) {
    const facts = {
      Parameters: run.params,
      Labels: run.labels?.join(", "),
      Run: run.dagRunId,
      Attempt: run.attemptId,
      "Root run": ref.subRunId && `${ref.name} ${ref.dagRunId}`,
      Queued: run.queuedAt && moment(run.queuedAt),
      Started: run.startedAt && moment(run.startedAt),
      Finished: run.finishedAt && moment(run.finishedAt),
    };
    redraw(node, [facts, run.outputs], () => [
      el("h3", {}, "Outputs"),
      run.outputs ? pairs(Object.entries(run.outputs)) : el("p", { class: "muted" }, "No outputs."),
      el("h3", {}, "About this run"),
      pairs(Object.entries(facts).filter(([, value]) => value)),
    ]);
  }

  return { node, draw };
}

function pairs(entries) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const rows = entries.map(([name, value]) => [el("dt", {}, name), el("dd", {}, text(value))]);
  return el("dl", { class: "pairs" }, rows);
}
