import { denoHost } from "../../../host/deno/mod.ts";
import { decode, encode } from "../../../protocol/schema.ts";
import { ConnectionClosed, RawClient } from "../../support/raw_client.ts";
import { silentLogger } from "../../support/real.ts";
import { APIS } from "./apis.ts";

export const CLOSED = "closed";

const PATIENCE_MS = 30_000;

const host = denoHost(silentLogger, { ffi: false });

/** A connection to one broker that answers `CLOSED` when the broker hangs up, and then connects again. */
export class Line {
  #client;

  /** `oldest` has the oldest version that the broker advertises, by API key. `prepare` runs on each new connection. */
  constructor(private port, private oldest = new Map(), private prepare = (client) => client) {}

  async client() {
    const address = { host: "127.0.0.1", port: this.port };
    return this.#client ??= await this.prepare(await RawClient.connect(host, address));
  }

  /**
   * Kafka 4 has dropped some versions that Rivulet serves. For those it is asked in its oldest one, and both request and
   * reply are cut down to the fields that the dropped version has.
   */
  async call(name, request, version = APIS[name].maxVersion) {
    const api = APIS[name];
    const spoken = Math.max(version, this.oldest.get(api.key) ?? 0);
    const cut = (type, message) => spoken === version ? message : decode(type, encode(type, message, version), version);
    const client = await this.client();
    let isOverdue = false;
    using _deadline = host.clock.after(PATIENCE_MS, () => {
      isOverdue = true;
      client.close();
    });
    try {
      const reply = await client.call(api, cut(api.request, request), spoken);
      return cut(api.response, name === "DescribeConfigs" && spoken > version ? withDefaultFlags(reply) : reply);
    } catch (error) {
      if (isOverdue || error instanceof ConnectionClosed) this[Symbol.dispose]();
      if (isOverdue) throw new Error(`No answer came to ${name} ${JSON.stringify(request)}`);
      if (!(error instanceof ConnectionClosed)) throw error;
      return CLOSED;
    }
  }

  [Symbol.dispose]() {
    this.#client?.close();
    this.#client = undefined;
  }
}

/** The one field that a dropped version has and no later one: version 0 has a flag where the others name a source. */
function withDefaultFlags(reply) {
  const [TOPIC_RESOURCE, TOPIC_SOURCE, DEFAULT_SOURCE] = [2, 1, 5];
  for (const { resourceType, configs } of reply.results) {
    for (const config of configs) {
      const { configSource } = config;
      config.isDefault = resourceType === TOPIC_RESOURCE
        ? configSource !== TOPIC_SOURCE
        : configSource === DEFAULT_SOURCE;
    }
  }
  return reply;
}
