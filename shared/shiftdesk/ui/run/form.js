// Fields for a flat JSON Schema. They are in no <form>, because a sandboxed frame may not submit one.
// Patterns are left to the server: they are RE2's, which a browser would read differently.
import { el, update } from "../dom.js";

export function schemaForm({ properties = {}, required = [] } = {}) {
  const fields = Object.entries(properties).map(([name, rules]) =>
    field(name, rules, required.includes(name)),
  );
  return {
    node: el(
      "div",
      { class: "fields" },
      fields.map((each) => each.node),
    ),
    /** Points at the first field that is unfit, if any. */
    check: () => fields.every((each) => each.control.reportValidity()),
    values: () => Object.fromEntries(fields.map((each) => [each.name, each.value()])),
  };
}

function field(name, rules, required) {
  const choices = rules.oneOf ?? rules.enum?.map((choice) => ({ const: choice }));
  const title = rules.title || name;
  const hint = rules.description && el("small", {}, rules.description);
  if (rules.type === "boolean" && !choices) {
    const control = el("input", { type: "checkbox", checked: rules.default === true });
    const node = el(
      "label",
      { class: "field field-check" },
      el("span", { class: "row" }, control, title),
      hint,
    );
    return { name, node, control, value: () => control.checked };
  }
  const control = update(choices ? choice(choices, rules) : entry(rules), { required });
  const label = el("span", {}, title, !required && el("span", { class: "muted" }, " (optional)"));
  // As text, a long integer keeps its digits. The server reads each value by its declared type.
  const value = () => control.value || undefined;
  return { name, node: el("label", { class: "field" }, label, control, hint), control, value };
}

function choice(choices, rules) {
  const options = choices.map(({ const: value, title }) =>
    el("option", { value: String(value), selected: value === rules.default }, title ?? String(value)),
  );
  return el("select", {}, el("option", { value: "" }, "Choose…"), options);
}

function entry({ type, default: value, minimum, maximum, minLength, maxLength }) {
  if (type === "string")
    return el("textarea", { rows: 1, minlength: minLength, maxlength: maxLength }, value);
  const whole = type === "integer";
  // A browser counts steps from `min`.
  const min = whole && minimum !== undefined ? Math.ceil(minimum) : minimum;
  return el("input", { type: "number", step: whole ? 1 : "any", min, max: maximum, value });
}
