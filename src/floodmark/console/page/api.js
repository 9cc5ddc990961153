// Requests to the console's server.

const READ_TIMEOUT = 10_000;
const CHANGE_TIMEOUT = 60_000;
const token = new URLSearchParams(location.search).get("token") ?? "";

export class Failure extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

async function send(path, query, options) {
  const given = Object.entries({ ...query, token }).filter(([, value]) => value !== undefined);
  let reply, text;
  try {
    reply = await fetch(`api/${path}?${new URLSearchParams(given)}`, options);
    text = await reply.text();
  } catch {
    throw new Failure("the console's server does not answer");
  }
  if (!reply.ok) throw new Failure(text, reply.status);
  return JSON.parse(text);
}

export const get = (path, query = {}) =>
  send(path, query, { signal: AbortSignal.timeout(READ_TIMEOUT) });

export const post = (path, body) =>
  send(
    path,
    {},
    { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(CHANGE_TIMEOUT) },
  );

const PAUSE = 400;

// Asks again and again while the page is visible, and knows how old its answer is.
export class Feed {
  value = undefined;
  error = undefined;
  #takenAt = performance.now();
  #stopped = false;

  constructor(read, onChange) {
    this.#keepReading(read, onChange);
  }

  get age() {
    return (performance.now() - this.#takenAt) / 1000;
  }

  stop() {
    this.#stopped = true;
  }

  async #keepReading(read, onChange) {
    while (!this.#stopped) {
      if (!document.hidden || this.value === undefined) {
        try {
          [this.value, this.error] = [await read(), undefined];
          this.#takenAt = performance.now() - 1000 * (this.value.age ?? 0);
        } catch (error) {
          if (!(error instanceof Failure)) throw error;
          this.error = error;
          // What no longer exists, or may not be seen, must not stay on the page.
          if (error.status >= 400 && error.status < 500) this.value = undefined;
        }
        onChange();
      }
      await new Promise((resume) => setTimeout(resume, PAUSE));
    }
  }
}
