// Builds elements. A child is a node or text, never markup, so nothing that a user wrote is ever parsed.

/**
 * el("button", { class: "button", onclick: save, disabled: busy }, "Save").
 * `style` is an object, set through the CSSOM because a strict CSP refuses the attribute.
 * Attributes and children that are null, undefined or false are left out; arrays are flattened.
 */
export function el(tag, attributes = {}, ...children) {
  return fill(update(document.createElement(tag), attributes), children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(update(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);
}

/** Sets attributes as `el` does. ARIA states keep their "false". */
export function update(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style")
      for (const [key, text] of Object.entries(value)) node.style.setProperty(key, text ?? "");
    else if (name.startsWith("aria-") && value != null) node.setAttribute(name, value);
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

/** Replaces the children. Those that stay are not detached, so they keep their focus and scroll. */
export function fill(node, ...children) {
  const wanted = children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
  const kept = new Set(wanted);
  for (const child of [...node.childNodes]) if (!kept.has(child)) child.remove();
  const focused = document.hasFocus() ? document.activeElement : null;
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
  // A node that changes places loses the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  return node;
}

const drawn = new WeakMap();

/** Fills `node` from `build()` only if `facts`, any JSON, differ from last time. */
export function redraw(node, facts, build) {
  const key = JSON.stringify(facts);
  if (drawn.get(node) !== key) fill(node, build());
  drawn.set(node, key);
  return node;
}
