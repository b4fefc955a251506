// Keeps a page up to date without using up the rate limit, which the model and other views share.
//
// Views in a chat cannot talk to each other, so each keeps to a small share. One that is off screen reads
// nothing. Only one can have the focus, and it gets 30 reads a minute; the others get 15.

const MS_PER_READ = { focused: 2000, unfocused: 4000 };
// Saved up while idle, so that a short run is seen to end at once.
const SPARE_READS = 8;
const SHORTEST_PAUSE_MS = 700;
const LONGEST_PAUSE_MS = 15_000;

export class Poller {
  #source;
  #observer;
  #page;
  #timer;
  #turn = 0;
  #onScreen = false;
  #overdue = false;
  #unasked = false;
  #allowance;
  #paidUntil = 0;
  #pause = SHORTEST_PAUSE_MS;
  #lastAnswers = new Map();
  #refusal = { until: 0 };
  #resume = () => this.#overdue && this.#update(false);

  constructor(root, source) {
    this.#source = source;
    this.#observer = new IntersectionObserver((entries) => {
      this.#onScreen = entries.at(-1).isIntersecting;
      this.#resume();
    });
    this.#observer.observe(root);
    document.addEventListener("visibilitychange", this.#resume);
  }

  /** `page` has `load(force)`, which shows its own errors, `isLive()` and `setPaused(paused)`. */
  watch(page) {
    this.#page = page;
    this.#begin(false);
  }

  /** A person who has just acted is watching, so the spare reads are given again. */
  refresh() {
    this.#paidUntil = 0;
    return this.#page && this.#begin(true);
  }

  stop() {
    this.#page = null;
    this.#turn += 1;
    this.#overdue = false;
    clearTimeout(this.#timer);
    this.#observer.disconnect();
    document.removeEventListener("visibilitychange", this.#resume);
  }

  async read(target, fields, query = {}) {
    if (Date.now() < this.#refusal.until) throw this.#refusal.error;
    if (this.#unasked) this.#charge();
    try {
      const data = await this.#source.read(target, ...JSON.parse(JSON.stringify([fields, query])));
      const answer = JSON.stringify(data);
      if (answer !== this.#lastAnswers.get(target)) this.#pause = SHORTEST_PAUSE_MS;
      this.#lastAnswers.set(target, answer);
      return data;
    } catch (error) {
      if (error.retryAfter) {
        this.#refusal = { error, until: Date.now() + error.retryAfter * 1000 };
        this.#schedule();
      }
      throw error;
    }
  }

  #begin(asked) {
    this.#allowance = this.#source.allowance ?? Infinity;
    this.#pause = SHORTEST_PAUSE_MS;
    this.#page.setPaused(false);
    return this.#update(asked);
  }

  #charge() {
    const cost = MS_PER_READ[document.hasFocus() ? "focused" : "unfocused"];
    this.#paidUntil = Math.max(this.#paidUntil, Date.now() - SPARE_READS * cost) + cost;
    this.#allowance -= 1;
  }

  async #update(asked) {
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    this.#overdue = !asked && (document.hidden || !this.#onScreen);
    if (this.#overdue) return;
    this.#unasked = !asked;
    this.#pause = Math.min(this.#pause * 1.5, LONGEST_PAUSE_MS);
    await this.#page.load(asked);
    if (turn !== this.#turn) return;
    this.#unasked = false;
    if (this.#page.isLive() || Date.now() < this.#refusal.until) this.#schedule();
  }

  #schedule() {
    clearTimeout(this.#timer);
    if (!this.#page) return;
    if (this.#allowance <= 0) return this.#page.setPaused(true);
    const wait = Math.max(this.#pause, this.#paidUntil - Date.now(), this.#refusal.until - Date.now() + 100);
    this.#timer = setTimeout(() => this.#update(false), wait);
  }
}
