// What a waiting step asks of a person: an approval, or a human task's form.
import { el, fill } from "../dom.js";
import { button, problem } from "./controls.js";
import { schemaForm } from "./form.js";

/** Without `decide`, only the question is shown. */
export function decisionForm(step, decide) {
  const { prompt } = step.approval ?? step.humanTask;
  const question = el("p", { class: "decision-prompt" }, prompt || "Approve this step?");
  const node = el("div", { class: "stack decision", role: "group", "aria-label": "Your decision" }, question);
  if (!decide) return node;

  const trouble = problem();
  const form = schemaForm(step.humanTask ? step.humanTask.form : approvalSchema(step.approval));
  const send = (action) => () =>
    form.check() && trouble.attempt(() => decide({ action, inputs: form.values() }));
  const approve = button(
    { class: "button primary" },
    send("approve"),
    step.humanTask ? "Complete task" : "Approve",
  );
  const choices = el("div", { class: "row" }, approve);
  const show = (...parts) => fill(node, question, parts, trouble.node);
  if (step.humanTask) return show(form.node, choices);

  const reason = el("input", { maxlength: 1000 });
  const reject = () => trouble.attempt(() => decide({ action: "reject", reason: reason.value || undefined }));
  const startRejecting = button({ class: "button bad" }, () => show(rejecting) && reason.focus(), "Reject…");
  const cancel = () => show(form.node, choices) && startRejecting.focus();
  const rejecting = [
    el("label", { class: "field" }, el("span", {}, "Reason (optional)"), reason),
    el(
      "div",
      { class: "row" },
      button({ class: "button bad" }, reject, "Reject"),
      button({}, cancel, "Cancel"),
    ),
  ];
  const again = { title: "Do the work again, with these inputs as feedback" };
  choices.append(button(again, send("push_back"), "Push back"), startRejecting);
  return show(form.node, choices);
}

function approvalSchema({ input = [], required }) {
  return { properties: Object.fromEntries(input.map((name) => [name, { type: "string" }])), required };
}
