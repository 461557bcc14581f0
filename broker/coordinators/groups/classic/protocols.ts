/** The protocols (for consumers, the assignors) that members support, and how a group settles on one. */
import { MalformedError } from "../../../../protocol/reader.ts";
import { array, decode, int16, string, struct } from "../../../../protocol/schema.ts";

/** Metadata by protocol name, most preferred first. */
export type Protocols = ReadonlyMap<string, Uint8Array>;

/** Every version of a consumer's metadata starts like this. */
const subscriptionPrefix = struct({ version: int16, topics: array(string) });

export function protocolsOf(listed: readonly { name: string; metadata: Uint8Array }[]): Protocols {
  const protocols = new Map<string, Uint8Array>();
  for (const { name, metadata } of listed) if (!protocols.has(name)) protocols.set(name, metadata);
  return protocols;
}

export function isSameProtocols(a: Protocols, b: Protocols): boolean {
  const others = [...b];
  return a.size === b.size &&
    a.entries().every(([name, metadata], at) => name === others[at][0] && isSameBytes(metadata, others[at][1]));
}

export function commonProtocols([first, ...others]: readonly Protocols[]): string[] {
  return [...first.keys()].filter((name) => others.every((protocols) => protocols.has(name)));
}

/** Each member votes for its favourite among the protocols that all support. A tie goes to the first by name. */
export function chooseProtocol(protocolsOfMembers: readonly Protocols[]): string {
  const votes = new Map(commonProtocols(protocolsOfMembers).sort().map((name) => [name, 0]));
  for (const protocols of protocolsOfMembers) {
    const favourite = protocols.keys().find((name) => votes.has(name))!;
    votes.set(favourite, votes.get(favourite)! + 1);
  }
  return votes.entries().reduce((best, entry) => entry[1] > best[1] ? entry : best)[0];
}

/** The topics that these consumers subscribe to, or undefined if some metadata is not a subscription. */
export function subscribedTopics(protocolsOfMembers: readonly Protocols[]): Set<string> | undefined {
  const subscriptions = protocolsOfMembers.flatMap((protocols) => [...protocols.values()]);
  try {
    return new Set(subscriptions.flatMap((metadata) => decode(subscriptionPrefix, metadata).topics));
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
  }
}

function isSameBytes(a: Uint8Array, b: Uint8Array): boolean {
  return a.length === b.length && a.every((byte, at) => byte === b[at]);
}
