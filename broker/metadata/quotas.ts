import type { Image } from "./image.ts";
import { keyOfEntity, type QuotaKey } from "./records.ts";

/** Of a user or a client id in a quota. */
export const MAX_ENTITY_NAME_LENGTH = 255;

export interface Quota {
  readonly bytesPerSecond: number;
  /** The same for all clients that share the rate. */
  readonly sharedBy: string;
}

/** The most specific quota, in Kafka's order. A default gives each user or client id a rate of its own. */
export function quotaOf(
  { quotas }: Image,
  key: QuotaKey,
  client: { user: string; clientId: string },
): Quota | undefined {
  for (const user of [client.user, null, undefined]) {
    for (const clientId of [client.clientId, null, undefined]) {
      const bytesPerSecond = quotas.get(keyOfEntity({ user, clientId }))?.rates[key];
      if (bytesPerSecond === undefined) continue;
      const sharers = [key, user !== undefined && client.user, clientId !== undefined && client.clientId];
      return { bytesPerSecond, sharedBy: JSON.stringify(sharers) };
    }
  }
}
