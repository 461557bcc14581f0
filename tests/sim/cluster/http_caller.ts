import assert from "node:assert/strict";
import { HttpCode } from "../../../broker/http/errors.ts";
import { Caller, Retry } from "./caller.ts";
import { HTTP_PORT } from "./site.ts";

/** A node itself waits for 10 s before it gives up. */
const TIMEOUT_MS = 12_000;
const WATCH_INTERVAL_MS = 250;

/** A script that sends each request to any box. */
export class HttpCaller extends Caller {
  /** Resolves with the reply, or with undefined if there was none. Only a node that is reachable and running answers. */
  async request(
    path,
    { method = "GET", body, type = "application/json", headers = {}, box = this.random.pick(this.site.boxes) } = {},
  ) {
    const { world, world: { lan } } = this;
    const client = world.machines[0];
    const listener = box.machine.listeners.get(HTTP_PORT);
    if (!listener || !lan.carries(client, box.machine) || !lan.carries(box.machine, client)) throw new Retry();

    const hangUp = new AbortController();
    const outcome = Promise.withResolvers();
    const deadlineMs = world.nowMs + TIMEOUT_MS;
    const watch = () => {
      if (listener.process.isAlive && world.nowMs < deadlineMs) {
        return timer = world.scheduler.after(WATCH_INTERVAL_MS, watch);
      }
      listener.process.soon(() => hangUp.abort());
      outcome.resolve(undefined);
    };
    let timer = world.scheduler.after(WATCH_INTERVAL_MS, watch);
    listener.process.after(lan.delayMs(client, box.machine), async () => {
      const init = { method, body, headers: { "content-type": type, ...headers }, signal: hangUp.signal };
      const response = await listener.respond(new Request(`http://box${path}`, init));
      const text = await response.text();
      await world.sleep(lan.delayMs(box.machine, client));
      if (lan.carries(box.machine, client)) {
        outcome.resolve({ status: response.status, body: text && JSON.parse(text) });
      }
    });
    return await outcome.promise.finally(() => timer[Symbol.dispose]());
  }

  /** Repeats a request until it succeeds, and returns the reply's body. */
  get(path) {
    return this.retry(async () => bodyOf(await this.request(path)));
  }

  post(path, json, tolerated?) {
    return this.retry(async () =>
      bodyOf(await this.request(path, { method: "POST", body: JSON.stringify(json) }), tolerated)
    );
  }
}

/** Throws a `Retry` unless the request succeeded, or failed with the `tolerated` code. */
export function bodyOf(reply, tolerated?) {
  if (!reply || reply.body.error_code === HttpCode.Unavailable) throw new Retry();
  const { status, body } = reply;
  if (status >= 300 && body.error_code !== tolerated) assert.fail(`A script was told ${status}: ${body.message}`);
  return body;
}
