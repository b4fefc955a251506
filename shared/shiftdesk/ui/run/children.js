// The child runs that a step started.
import { el, redraw } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { placeOf } from "./places.js";

export function childRuns(context) {
  const node = el("div");

  function row(child) {
    return el(
      "button",
      { type: "button", class: "pick pick-row", disabled: !context.read, onclick: () => context.go(placeOf(child.uri)) },
      el("span", { class: "pick-name clip" }, child.dagName),
      el("span", { class: "grow clip mono muted" }, child.params || child.dagRunId),
      context.read && icon("forward"),
    );
  }

  function draw(children) {
    const label = count(children.length, "child run");
    redraw(node, children, () => children.length > 0 && [
      el("p", { class: "caption" }, label),
      el("div", { class: "sheet rows", role: "group", "aria-label": "Child runs" }, children.map(row)),
    ]);
  }

  return { node, draw };
}
