import { isInternalTopic } from "../base/internal_topics.ts";
import type { Given } from "./given.ts";
import { SETTINGS } from "./settings.ts";
import { withSiteName } from "./site_name.ts";

/** Which topics this node would forward. It registers this with the controller. */
export interface UplinkConfig {
  readonly patterns: readonly string[];
  readonly deadLetterTopic: string;
}

/** What the downlink and the heartbeat do not use. */
const ONLY_FOR_FORWARDING = /^uplink\.(?!bootstrap\.|security\.|ssl\.|sasl\.|heartbeat\.)/;

/** Undefined if nothing is forwarded. Refuses settings that would have no effect, above all those that look like protection. */
export function resolveUplink(given: Given): UplinkConfig | undefined {
  const named = SETTINGS.map(({ name }) => name).filter((name) => /^(up|down)link\./.test(name) && given.choice(name));
  if (named.length === 0) return undefined;
  const { "uplink.topics": patterns, "downlink.topics": copied } = withSiteName(given);
  if (!given.choice("uplink.bootstrap.servers")) {
    given.refuse(named[0], "set uplink.bootstrap.servers to the remote cluster too");
  }
  if (!patterns && !copied && !given.value("site.name")) {
    given.refuse(
      "uplink.bootstrap.servers",
      "set uplink.topics too, such as uplink.topics=orders,sensors.*, or downlink.topics",
    );
  }
  const unused = named.find((name) => ONLY_FOR_FORWARDING.test(name));
  if (unused && !patterns) given.refuse(unused, "set uplink.topics too, since nothing is forwarded without it");
  if (!copied && given.choice("downlink.max.bytes.per.second")) {
    given.refuse("downlink.max.bytes.per.second", "set downlink.topics too, since nothing is copied without it");
  }
  const bothWays = copied?.find((pattern) => patterns?.includes(pattern));
  if (bothWays) given.refuse("downlink.topics", `${bothWays} is in uplink.topics too, and a copy is never forwarded`);

  const protocol = given.value("uplink.security.protocol");
  const uses = { "uplink.ssl.": protocol.endsWith("SSL"), "uplink.sasl.": protocol.startsWith("SASL") };
  for (const [prefix, isUsed] of Object.entries(uses)) {
    const idle = named.find((name) => name.startsWith(prefix));
    if (idle && !isUsed) {
      given.refuse(idle, `uplink.security.protocol is ${protocol}, which does not use it; set that too`);
    }
  }
  for (const name of ["uplink.dead.letter.topic", "uplink.progress.topic"] as const) {
    if (isInternalTopic(given.value(name))) given.refuse(name, "that topic is a coordinator's own; name another");
  }
  if (!patterns) return undefined;
  const deadLetterTopic = given.value("uplink.dead.letter.topic");
  if (patterns.includes(deadLetterTopic)) {
    given.refuse("uplink.topics", `${deadLetterTopic} is the uplink.dead.letter.topic, which is never forwarded`);
  }
  return { patterns, deadLetterTopic };
}
