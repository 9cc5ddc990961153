// Asks for one step after another, until a page is full, nothing is left, or the user stops it.
//
// A span is [partition, first offset, end], where an end of null means "as far as there are records".

import { Failure, post } from "../api.js";
import { redraw } from "../widgets.js";

const FOLLOWING_PAUSE = 700;
const MAX_FOLLOWED = 200;

const canGoOn = (step) => step.remaining.length > step.unreadable.length;
const startsOf = (spans) => new Map(spans.map(([partition, start]) => [partition, start]));

export class Search {
  records = [];
  // The spans that are still to be read. Null until the first reply.
  remaining = null;
  offsetsRead = 0;
  offsetsLeft = 0;
  isRunning = false;
  isFollowing = false;
  // More records came while following than are shown.
  isCut = false;
  error;
  undecoded;
  unreadable = [];
  heldBack = [];
  // For each partition, the offset at which following goes on.
  #ends = null;
  // Each start and stop takes a new turn, and replies to an earlier one are dropped.
  #turn = 0;
  #isClosed = false;

  constructor(wanted) {
    this.wanted = wanted;
    this.isFiltered = Boolean(wanted.key || wanted.text || wanted.field);
  }

  async more() {
    const turn = this.#begin({ isRunning: true });
    const before = this.records.length;
    while (turn === this.#turn) {
      const step = await this.#nextStep(turn);
      if (!step || !canGoOn(step) || this.records.length - before >= step.page_size) break;
    }
    if (turn === this.#turn) this.stop();
  }

  async follow() {
    const turn = this.#begin({ isFollowing: true });
    while (turn === this.#turn && !this.#isClosed) {
      if (!document.hidden) await (this.#ends ? this.#addNew(turn) : this.#nextStep(turn));
      await new Promise((resume) => setTimeout(resume, FOLLOWING_PAUSE));
    }
  }

  stop() {
    this.#begin({});
    redraw();
  }

  close() {
    this.#isClosed = true;
    this.stop();
  }

  #begin({ isRunning = false, isFollowing = false }) {
    this.isRunning = isRunning;
    this.isFollowing = isFollowing;
    return ++this.#turn;
  }

  async #nextStep(turn) {
    const step = await this.#ask(this.remaining, turn);
    if (step) {
      this.records.push(...step.records);
      this.remaining = step.remaining;
      this.offsetsRead += step.offsets - step.offsets_left;
      this.offsetsLeft = step.offsets_left;
      this.#ends ??= new Map(step.ends);
    }
    return step;
  }

  async #addNew(turn) {
    // All pages that follow a topic share this reply. It names the ends, and mostly has all that is new.
    const { topic, partition } = this.wanted;
    const newest = await this.#ask(null, turn, { topic, partition });
    if (!newest) return;
    const spans = newest.ends
      .map(([index, end]) => [index, this.#ends.get(index) ?? 0, end])
      .filter(([, start, end]) => start < end);
    const count = spans.reduce((sum, [, start, end]) => sum + end - start, 0);
    const starts = startsOf(spans);
    let found = newest.records.filter((each) => each.offset >= starts.get(each.partition));
    let isWhole = found.length === count;
    if (this.isFiltered || (!isWhole && count <= MAX_FOLLOWED)) {
      const read = await this.#read(spans, turn);
      if (!read) return;
      ({ found, isWhole } = read);
    }
    for (const [index, , end] of spans) this.#ends.set(index, end);
    const kept = Math.max(MAX_FOLLOWED, this.records.length);
    this.isCut ||= !isWhole || found.length + this.records.length > kept;
    this.records = [...found, ...this.records].slice(0, kept);
  }

  async #read(spans, turn) {
    const found = [];
    while (spans.length && found.length < MAX_FOLLOWED) {
      const step = await this.#ask(spans, turn);
      if (!step || step.unreadable.length) return null;
      found.push(...step.records);
      spans = step.remaining;
    }
    return { found, isWhole: !spans.length };
  }

  async #ask(spans, turn, wanted = this.wanted) {
    redraw();
    try {
      const step = await post("search", { ...wanted, spans });
      if (turn !== this.#turn) return null;
      this.error = undefined;
      this.unreadable = step.unreadable;
      this.undecoded ??= step.undecoded;
      if (!spans) this.heldBack = step.held_back;
      return step;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      this.error = error.message;
      return null;
    } finally {
      redraw();
    }
  }
}
