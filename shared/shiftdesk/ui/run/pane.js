// A window onto a log: numbered lines that follow its end, and reach back on request.
import { el, fill, update } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { terminalLine } from "./ansi.js";
import { button, newest, problem } from "./controls.js";

const TAIL = 200;
const EARLIER = 500;
const MOST_FOLLOWED = 2000;

/**
 * `tail(lines)` and `before(line, lines)` resolve to an excerpt, `{ first, lines, total }`, whose first line
 * has the number `first`. `tools` goes at the start of the bar.
 */
export function logPane({ label, tools, tail, before }) {
  let shown = { first: 1, rows: [] };
  let [following, stale, live] = [true, true, false];
  let stamp;

  const trouble = problem("the log");
  const read = newest((work) => work());
  const earlier = button(
    { class: "button quiet log-earlier", hidden: true },
    showEarlier,
    "Show earlier lines",
  );
  const follow = el("button", {
    type: "button",
    class: "button quiet",
    onclick: () => setFollowing(!following),
  });
  const size = el("span", { class: "muted log-size" });
  const note = el("p", { class: "log-note" }, "Loading…");
  const lines = el("div", { class: "log-lines" });
  const box = el(
    "div",
    { class: "log-text", role: "group", "aria-label": label, tabindex: 0 },
    earlier,
    note,
    lines,
  );
  const bar = el("div", { class: "row log-bar" }, tools, size, fill(follow, icon("down"), "Follow"));

  const stick = () => following && (box.scrollTop = box.scrollHeight);
  const drawFollow = () => update(follow, { "aria-pressed": following, hidden: following && !live });
  box.onscroll = () => {
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
    if (atEnd !== following) setFollowing(atEnd);
  };
  new ResizeObserver(stick).observe(box);

  function setFollowing(wanted) {
    following = wanted;
    if (following && !live && document.activeElement === follow) box.focus({ preventScroll: true });
    drawFollow();
    stick();
    if (following) load(false);
  }

  /** Joins an excerpt to the lines shown if it touches them. Unchanged rows stay, and any selection in them. */
  function merge({ first, lines: texts, total }, isTail) {
    const old = (number) => shown.rows[number - shown.first];
    const fresh = texts.map((text, at) =>
      old(first + at)?.text === text ? old(first + at) : row(first + at, text),
    );
    const end = first + texts.length;
    // If its first line differs, the log is of a new attempt.
    const continues = isTail && old(first) && old(first) === fresh[0];
    const above = continues ? shown.rows.slice(0, first - shown.first).slice(-MOST_FOLLOWED) : [];
    const below = !isTail && end >= shown.first ? shown.rows.slice(end - shown.first) : [];
    shown = { first: first - above.length, rows: [...above, ...fresh, ...below] };
    stale ||= shown.first + shown.rows.length <= total;
    update(lines, { style: { "--digits": String(total).length } });
    fill(
      lines,
      shown.rows.map((each) => each.node),
    );
    fill(size, total > 0 && count(total, "line"));
    fill(note, live ? "No output yet." : "No output.").hidden = total > 0;
    earlier.hidden = shown.first <= 1;
  }

  function showEarlier() {
    return trouble.attempt(async () => {
      following = false;
      drawFollow();
      const excerpt = await read(() => before(shown.first, EARLIER));
      if (!excerpt) return;
      const fromEnd = box.scrollHeight - box.scrollTop;
      box.focus({ preventScroll: true });
      merge(excerpt, false);
      box.scrollTop = box.scrollHeight - fromEnd;
    });
  }

  /** While the reader is away from the end, nothing is read and nothing moves. */
  async function load(force) {
    stale ||= force;
    if (!following || !(stale || live)) return;
    await trouble.attempt(async () => {
      const asOf = stamp;
      const excerpt = await read(() => tail(TAIL));
      if (!excerpt || !following) return;
      stale = live || asOf !== stamp;
      merge(excerpt, true);
      stick();
    });
    if (!trouble.node.hidden && !shown.rows.length) note.hidden = true;
  }

  return {
    node: el("div", { class: "sheet log" }, bar, trouble.node, box),
    load,
    /** `facts` change whenever the log may have, apart from growing while `isLive`. */
    expect(facts, isLive) {
      stale ||= JSON.stringify(facts) !== stamp;
      [stamp, live] = [JSON.stringify(facts), isLive];
      drawFollow();
    },
    restart() {
      [shown, following] = [{ first: 1, rows: [] }, true];
      fill(lines);
      fill(size);
      fill(note, "Loading…").hidden = false;
      earlier.hidden = true;
      drawFollow();
      return load(true);
    },
  };
}

function row(number, text) {
  return { text, node: logLine(text, number) };
}

export function logLine(text, number) {
  return el("div", { "data-line": number }, el("span", {}, terminalLine(text)));
}
