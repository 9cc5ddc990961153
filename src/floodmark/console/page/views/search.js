// Asks for one step after another, until a page is full, nothing is left, or the user stops it.

import { Failure, post } from "../api.js";
import { redraw } from "../widgets.js";

const FOLLOWING_PAUSE = 700;
const MAX_FOLLOWED = 200;

export class Search {
  records = [];
  // Null until the first reply.
  remaining = null;
  isRunning = false;
  isFollowing = false;
  #turn = 0;

  constructor(wanted) {
    this.wanted = wanted;
    this.isFiltered = Boolean(wanted.key || wanted.text || wanted.field);
  }

  async more() {
    const [turn, before] = [++this.#turn, this.records.length];
    [this.isRunning, this.isFollowing] = [true, false];
    while (turn === this.#turn) {
      const step = await this.#ask(this.remaining, turn);
      if (!step) break;
      this.records.push(...step.records);
      this.#advance(step);
      if (!step.remaining.length || this.records.length - before >= step.page_size) break;
    }
    if (turn === this.#turn) this.stop();
  }

  async follow() {
    const turn = ++this.#turn;
    [this.isRunning, this.isFollowing] = [false, true];
    while (turn === this.#turn) {
      if (!document.hidden)
        await (this.isFiltered && this.ends ? this.#addNew(turn) : this.#showNewest(turn));
      await new Promise((resume) => setTimeout(resume, FOLLOWING_PAUSE));
    }
  }

  stop() {
    [this.#turn, this.isRunning, this.isFollowing] = [this.#turn + 1, false, false];
    redraw();
  }

  async #showNewest(turn) {
    const step = await this.#ask(null, turn);
    if (!step) return;
    [this.records, this.total, this.ends] = [step.records, undefined, undefined];
    this.#advance(step);
  }

  async #addNew(turn) {
    const found = [];
    let spans = this.ends;
    let ends;
    while (spans.length && found.length < MAX_FOLLOWED) {
      const step = await this.#ask(spans, turn);
      if (!step) return;
      found.push(...step.records);
      [spans, ends] = [step.remaining, ends ?? step.ends];
    }
    this.ends = [
      ...new Map([...this.ends, ...(ends ?? [])].map((each) => [each[0], each])).values(),
    ];
    const kept = Math.max(MAX_FOLLOWED, this.records.length);
    this.isCut ||= spans.length > 0 || found.length + this.records.length > kept;
    this.records = [...found, ...this.records].slice(0, kept);
  }

  #advance(step) {
    this.total ??= step.offsets;
    this.ends ??= step.ends;
    [this.remaining, this.left] = [step.remaining, step.offsets_left];
  }

  async #ask(spans, turn) {
    redraw();
    try {
      const step = await post("search", { ...this.wanted, spans });
      if (turn !== this.#turn) return null;
      this.error = undefined;
      this.unreadable = [...new Set([...(spans ? this.unreadable : []), ...step.unreadable])];
      this.undecoded ??= step.undecoded;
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
