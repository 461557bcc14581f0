/** The protocols (for consumers, the assignors) that members offer, and how a group settles on one. */
import { MalformedError } from "../../../protocol/reader.ts";
import { array, decode, int16, string, struct } from "../../../protocol/schema.ts";

/** Metadata by protocol name, most preferred first. */
export type Offer = ReadonlyMap<string, Uint8Array>;

export const CONSUMER_PROTOCOL_TYPE = "consumer";

/** Every version of a consumer's metadata starts like this. */
const subscriptionPrefix = struct({ version: int16, topics: array(string) });

export function offerOf(protocols: readonly { name: string; metadata: Uint8Array }[]): Offer {
  const offer = new Map<string, Uint8Array>();
  for (const { name, metadata } of protocols) if (!offer.has(name)) offer.set(name, metadata);
  return offer;
}

export function isSameOffer(a: Offer, b: Offer): boolean {
  const others = [...b];
  return a.size === b.size &&
    a.entries().every(([name, metadata], at) => name === others[at][0] && isSameBytes(metadata, others[at][1]));
}

export function commonProtocols([first, ...others]: readonly Offer[]): string[] {
  return [...first.keys()].filter((name) => others.every((offer) => offer.has(name)));
}

/** Each member votes for its favourite among the protocols that all support. A tie goes to the first by name. */
export function chooseProtocol(offers: readonly Offer[]): string {
  const votes = new Map(commonProtocols(offers).sort().map((name) => [name, 0]));
  for (const offer of offers) {
    const favourite = offer.keys().find((name) => votes.has(name))!;
    votes.set(favourite, votes.get(favourite)! + 1);
  }
  return votes.entries().reduce((best, entry) => entry[1] > best[1] ? entry : best)[0];
}

/** The topics that consumers with these offers read, or undefined if some metadata is not a subscription. */
export function subscribedTopics(offers: readonly Offer[]): Set<string> | undefined {
  const subscriptions = offers.flatMap((offer) => [...offer.values()]);
  try {
    return new Set(subscriptions.flatMap((metadata) => decode(subscriptionPrefix, metadata).topics));
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
  }
}

function isSameBytes(a: Uint8Array, b: Uint8Array): boolean {
  return a.length === b.length && a.every((byte, at) => byte === b[at]);
}
