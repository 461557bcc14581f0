import assert from "node:assert/strict";
import { simulateBroker } from "../../support/simulated_broker.ts";

/** Calls the HTTP port of a simulated machine. A body that is a plain object goes as JSON. */
export function httpOf(machine) {
  const send = (method, path, body?, headers = {}) => {
    const init = { method, headers, body: body?.constructor === Object ? JSON.stringify(body) : body };
    return machine.listeners.get(8082).respond(new Request(`http://box${path}`, init));
  };
  const call = async (...args) => {
    const response = await send(...args);
    const text = await response.text();
    return { status: response.status, text, body: text ? JSON.parse(text) : undefined };
  };
  const succeeding = (method) => async (...args) => {
    const { status, text, body } = await call(method, ...args);
    assert(status < 300, text);
    return body;
  };
  return {
    send,
    call,
    get: (path, headers?) => succeeding("GET")(path, undefined, headers),
    post: succeeding("POST"),
    patch: succeeding("PATCH"),
    delete: succeeding("DELETE"),
    async refuses(code, message, ...args) {
      const { status, body } = await call(...args);
      assert.deepEqual([status, body?.error_code], [Math.floor(code / 100), code], body?.message);
      assert.match(body.message, message);
      return body;
    },
  };
}

/** A simulated broker whose topic `orders` has a partition for each list of values. */
export async function brokerWith(partitions, options?) {
  const sim = await simulateBroker(options);
  await sim.client.createTopic("orders", { partitions: partitions.length });
  for (const [partition, values] of partitions.entries()) {
    if (values.length > 0) await sim.client.produce("orders", values.map(String), { partition });
  }
  return Object.assign(sim, { http: httpOf(sim.machine) });
}

export const NDJSON = { "content-type": "application/x-ndjson" };

export function valuesOf(reply) {
  return (reply.records ?? reply).map(({ value }) => value).sort((a, b) => a - b);
}
