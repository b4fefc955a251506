import { el, fill } from "../dom.js";

/**
 * Shows runs in `container`. Returns `{ show(place, data), destroy() }`.
 *
 * A place is `{ name, dagRunId, subRunId?, stepName? }` for a run, or `{ query }` for the list of runs,
 * with `query` as for the `runs` target. `data`, if given, is that run or list, already read.
 *
 * `source.read(target, fields, query)` resolves to the `data` of that `dagu_read` target: `runs`, `run`,
 * `run_logs`, `step_log`, `foreach_items` or `foreach_item`. `fields` and `query` are plain objects.
 * `source.act(input)` does what `dagu_execute` does with that input: retry, stop, approve, reject, push_back.
 * Both reject with an Error whose message is for the reader, and which has `retryAfter`, in seconds,
 * after a 429. Leave either out, and the controls that need it are not shown.
 *
 * `onNavigate(place)` hears of each move that the reader makes to another run or to the list.
 */
export function mountRunView(container, source, { onNavigate } = {}) {
  const root = el("div", { class: "run-view" });
  fill(container, root);
  return { show: (place) => fill(root, JSON.stringify(place)), destroy: () => root.remove() };
}
