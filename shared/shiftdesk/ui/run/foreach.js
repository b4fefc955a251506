// A foreach step's items, failures first, with the chosen item's steps and the chosen step's log.
import { el, fill, redraw } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { isLive, statusText } from "../status.js";
import { button, newest, problem } from "./controls.js";
import { stepLog } from "./logs.js";
import { mostTelling, picker, timeTaken } from "./picker.js";

const PER_PAGE = 50;

/** `parent` is the `foreachParent` of a nested one. */
export function foreachPanel(read, fields, parent) {
  let [page, stale, live] = [1, true, false];
  let step, listing, chosen, body;

  const trouble = problem();
  const readItems = newest(() => read("foreach_items", fields, { parent, page, perPage: PER_PAGE }));
  const rows = picker({
    kind: "pick-row",
    key: (item) => item.item,
    name: (item) => (item.key && item.key !== String(item.index) ? item.key : `Item ${item.index}`),
    content: (item) => [el("span", { class: "grow clip muted" }, item.error), timeTaken(item)],
    onPick(item) {
      drawItems(item.item);
      body.load(false);
    },
  });
  const turn = (by) => () => {
    page = Math.max(1, Math.min(listing.totalPages, page + by));
    return load(true);
  };
  const earlier = button({ class: "button quiet", "aria-label": "Previous items" }, turn(-1), icon("back"));
  const later = button({ class: "button quiet", "aria-label": "Next items" }, turn(1), icon("forward"));
  const caption = el("p", { class: "caption grow" });
  const bar = el("div", { class: "row" });
  const list = el("div", { class: "sheet rows", role: "group", "aria-label": "Items" });
  const node = el("div", { class: "stack" });

  function drawItems(wanted) {
    const item = listing.items.find((each) => each.item === wanted) ?? listing.items[0];
    if (item?.item !== chosen) body = item && itemPanel(read, { ...fields, item: item.item });
    chosen = item?.item;
    body?.draw(item);
    fill(caption, describe(listing));
    fill(bar, caption, listing.totalPages > 1 && [earlier, `${page} of ${listing.totalPages}`, later]);
    fill(list, rows.draw(listing.items, chosen)).hidden = !item;
    fill(node, trouble.node, items, body?.node);
  }

  const items = el("div", {}, bar, list);

  async function load(force) {
    if (force || stale || live) {
      await trouble.attempt(async () => {
        const before = step;
        listing = (await readItems()) ?? listing;
        stale = before !== step;
        if (listing) drawItems(chosen);
      });
    }
    await body?.load(force);
  }

  function draw(data) {
    stale ||= JSON.stringify(data) !== JSON.stringify(step);
    [step, live] = [data, isLive(data.statusLabel) && Boolean(data.startedAt)];
  }

  return { node: fill(node, trouble.node), draw, load };
}

function describe({ total, counts: { notStarted, ...counts } }) {
  const parts = Object.entries({ ...counts, not_started: notStarted })
    .filter(([, amount]) => amount)
    .map(([label, amount]) => `${amount} ${statusText(label).toLowerCase()}`);
  return total ? `${count(total, "item")}: ${parts.join(", ")}` : "No items.";
}

function itemPanel(read, fields) {
  let item, loaded, steps, chosen, content;
  let pinned = false;

  const trouble = problem();
  const readItem = newest(() => read("foreach_item", fields));
  const buttons = picker({
    kind: "pick-node",
    onPick(step) {
      pinned = true;
      drawSteps(step);
      content.load(false);
    },
  });
  const strip = el("div", { class: "row", role: "group", "aria-label": "Steps of the item" });
  const error = el("div");
  const node = el("div", { class: "stack item", onpointerdown: () => void (pinned = true) }, trouble.node);

  function drawSteps(step) {
    if (step.name !== chosen) {
      const { item: _, ...outer } = fields;
      content = step.foreachParent
        ? foreachPanel(read, outer, step.foreachParent)
        : stepLog(read, { ...fields, bodyStepName: step.name });
    }
    chosen = step.name;
    content.draw(step);
    redraw(error, step.error, () => step.error && el("p", { class: "notice step-error bad" }, step.error));
    fill(node, trouble.node, fill(strip, buttons.draw(steps, chosen)), error, content.node);
  }

  async function load(force) {
    const seen = JSON.stringify(item);
    if (force || seen !== loaded || item.statusLabel === "running") {
      await trouble.attempt(async () => {
        const data = await readItem();
        if (!data) return;
        [steps, loaded] = [data.steps, seen];
        drawSteps(pinned && chosen ? steps.find((step) => step.name === chosen) : mostTelling(steps));
      });
    }
    await content?.load(force);
  }

  return { node, draw: (data) => (item = data), load };
}
