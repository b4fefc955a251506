// The chosen step: how it went, what a person can do about it, and its log, items or child runs.
import { el, fill, redraw } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { isLive, statusBadge } from "../status.js";
import { childRuns } from "./children.js";
import { button, byline, errorNotice, isBareExit, problem } from "./controls.js";
import { decisionForm } from "./decision.js";
import { foreachPanel } from "./foreach.js";
import { stepLog } from "./logs.js";
import { elapsed } from "./times.js";

const NAMED_DEPENDENCIES = 4;

export function stepPanel(context, ref, stepName) {
  const trouble = problem();
  const retry = (includeDownstream) => () =>
    trouble.attempt(() => context.act({ action: "retry", stepName, includeDownstream }));
  const retryAlone = button({ title: "Run only this step again" }, retry(false), "Retry step");
  const onward = { title: "Run this step again, and all that depend on it" };
  const retryOnward = button(onward, retry(true), icon("retry"), "Retry from here");

  const title = el("div", { class: "row" });
  const actions = el("div", { class: "row" });
  const facts = el("div");
  const error = el("div");
  const decision = el("div");
  const children = childRuns(context);
  const head = el("div", { class: "row" }, el("div", { class: "run-head grow" }, title, facts), actions);
  const node = el("section", { class: "stack step", "aria-label": `Step ${stepName}` });
  let content;
  let attemptId;

  function draw(step, run) {
    // A new attempt has new logs and items.
    if (attemptId !== run.attemptId) content = undefined;
    attemptId = run.attemptId;
    const ended = !isLive(run.statusLabel);
    const mayRetry = context.act && ended && !ref.subRunId && run.steps.includes(step);
    const hasDependants = run.steps.some((other) => other.depends?.includes(stepName));
    fill(actions, mayRetry ? [retryAlone, hasDependants && retryOnward] : null);
    redraw(title, step.statusLabel, () => [el("h3", {}, stepName), statusBadge(step.statusLabel)]);
    redraw(facts, step, () => summary(step));
    redraw(error, step.error, () => errorNotice(step));
    // A step that was pushed back waits again, with a new start time and so a new form.
    const gate = !ended && (step.approval ?? step.humanTask);
    const decide = context.act && ((input) => context.act({ stepName, attemptId, ...input }));
    redraw(decision, gate && [gate, step.startedAtMs], () => gate && decisionForm(step, decide));
    children.draw(step.subRuns ?? []);
    content ??=
      context.read && (step.foreachUri ? foreachPanel : stepLog)(context.read, { ...ref, stepName });
    content?.draw(step);
    // These have nothing of their own to say, unless they went wrong.
    const silent = step.humanTask || (step.subRuns && isLive(step.statusLabel));
    fill(node, head, trouble.node, error, decision, children.node, !silent && content?.node);
  }

  return { node, draw, load: (force) => content?.node.isConnected && content.load(force) };
}

function summary(step) {
  const depends = step.depends ?? [];
  const after = depends.length > NAMED_DEPENDENCIES ? count(depends.length, "step") : depends.join(", ");
  return byline(
    elapsed(step),
    isBareExit(step.error)
      ? el("span", { class: "bad" }, step.error)
      : step.exitCode && `exit status ${step.exitCode}`,
    step.retryCount && `retried ${count(step.retryCount, "time")}`,
    after && `after ${after}`,
  );
}
