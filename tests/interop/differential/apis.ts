import { handlers } from "../../../broker/kafka/handlers.ts";

/** Every API that Rivulet advertises, by Kafka's name for it. */
export const APIS = Object.fromEntries(handlers.map(({ api }) => [api.name, api]));

export function versionsOf({ minVersion, maxVersion }) {
  return Array.from({ length: maxVersion - minVersion + 1 }, (_, at) => minVersion + at);
}
