/** Inputs that need a broker: request frames and SASL tokens. */
import assert from "node:assert/strict";
import { ClientThrottle } from "../../broker/kafka/client_throttle.ts";
import { ShareSessions } from "../../broker/kafka/share_sessions.ts";
import { dispatch } from "../../broker/kafka/dispatch.ts";
import { FetchSessionCache } from "../../broker/kafka/fetch_session_cache.ts";
import { handlers } from "../../broker/kafka/handlers.ts";
import { compilePattern } from "../../broker/base/patterns.ts";
import { Login } from "../../broker/security/login.ts";
import { frameRequest } from "../../protocol/api.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { concat, Writer } from "../../protocol/writer.ts";
import { securedBroker } from "../broker/security/support.ts";
import { batchOf, textOf, utf8 } from "../support/records.ts";
import { simulateBroker } from "../support/simulated_broker.ts";
import { isAccepted, mutate } from "./mutate.ts";

/** In virtual time. */
const ANSWER_TIMEOUT_MS = 120_000;
const TEXTS = ["orders", "orders", "orders", "a", "1", "", "__proto__", "../x", "\n", "User:a", "retention.ms", "*"];
const NUMBERS = [-2, -1, -1, 0, 0, 0, 1, 1, 2, 3, 4, 2 ** 31 - 1, 2 ** 63];

// Loading its module takes real time, in which virtual time would run out.
await compilePattern("");

export async function requests(random) {
  const sim = await simulateBroker({ seed: random.integer(0, 2 ** 30) });
  const { topicId } = await sim.client.createTopic("orders", { partitions: 2 });
  await sim.client.produce("orders", ["first"]);
  const { services } = sim.broker;
  const [listener] = services.config.listeners;
  const address = { host: "10.0.0.2", port: 9092 };

  const sample = (type, name?) => {
    if (type.fields) {
      return Object.fromEntries(type.fields.map((field) => [field.name, sample(field.type, field.name)]));
    }
    if (type.element) return Array.from({ length: random.pick([0, 1, 1, 2]) }, () => sample(type.element));
    if (name === "sessionTimeoutMs") return 10_000;
    if (type.kind.includes("int")) return random.pick(NUMBERS);
    if (type.kind === "string") return random.chance(0.002) ? "x".repeat(32_767) : random.pick(TEXTS);
    if (type.kind === "bytes") return random.bytes(random.pick([0, 6, 32]));
    if (type.kind === "uuid") return random.pick([topicId, type.zero]);
    if (type.kind === "records") return batchOf(["a", "b"], { producerId: random.pick([-1, 0]), baseSequence: 0 });
    return type.kind === "bool" ? random.chance(0.5) : type.zero;
  };

  const fetchSessions = new FetchSessionCache(services);
  const shareSessions = new ShareSessions(services);

  async function answer(frame) {
    const ended = new AbortController();
    const login = new Login(services.guard, services.host.clock, listener, address.host);
    const session = {
      listener: listener.name,
      localAddress: address,
      remoteAddress: address,
      login,
      ended: ended.signal,
      fetchSessions,
      shareSessions,
      throttle: new ClientThrottle(services.quotas, ended.signal),
    };
    const hang = Promise.withResolvers();
    using _leave = sim.world.scheduler.after(50, () => ended.abort());
    using _hang = sim.world.scheduler.after(
      ANSWER_TIMEOUT_MS,
      () => hang.reject(new Error(`This request hangs: ${frame.toHex()}`)),
    );
    const request = dispatch(frame, services, session);
    const writer = new Writer();
    request.finish(writer, await Promise.race([request.run(services.host.clock.monotonicMs()), hang.promise]));
    writer.clear().forEach((part) => part[Symbol.dispose]?.());
    ended.abort();
  }

  return {
    run() {
      const { api } = random.pick(handlers);
      const header = { version: random.integer(api.minVersion, api.maxVersion), correlationId: 1, clientId: "c" };
      const frame = concat(frameRequest(api, header, sample(api.request))).subarray(4);
      return isAccepted([MalformedError], () => answer(random.chance(0.2) ? frame : mutate(random, frame)));
    },
    async [Symbol.asyncDispose]() {
      using _ = sim;
      assert.deepEqual(sim.logged(/^\s*\S+ broker error /), []);
      await (await sim.connect()).describeTopic("orders");
    },
  };
}

export async function saslTokens(random) {
  const sim = await securedBroker();
  const { guard, config: { listeners: [listener] } } = sim.broker.services;
  return {
    run() {
      const login = new Login(guard, sim.process.host.clock, listener, "10.0.0.9");
      const mechanism = random.pick(login.mechanisms);
      login.choose(mechanism, { hasBareTokens: false });
      const first = utf8(mechanism === "PLAIN" ? "admin\0admin\0wrong" : "n,a=admin,n=admin,r=nonce,x=y");
      return isAccepted([KafkaError], () => {
        const challenge = textOf(login.answer(random.chance(0.5) ? first : mutate(random, first)));
        const proof = random.bytes(random.pick([0, 32, 64])).toBase64();
        login.answer(mutate(random, utf8(`c=${btoa("n,a=admin,")},${challenge.split(",")[0]},p=${proof}`)));
        assert.fail("It logged in without the password");
      });
    },
    [Symbol.dispose]: () => sim[Symbol.dispose](),
  };
}
