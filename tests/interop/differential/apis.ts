import { handlers } from "../../../broker/kafka/handlers.ts";
import { FIRST_OWN_KEY } from "../../../protocol/api.ts";

/** Every API of Kafka's that Rivulet advertises, by its name. */
export const APIS = Object.fromEntries(
  handlers.filter(({ api }) => api.key < FIRST_OWN_KEY).map(({ api }) => [api.name, api]),
);

export function versionsOf({ minVersion, maxVersion }) {
  return Array.from({ length: maxVersion - minVersion + 1 }, (_, at) => minVersion + at);
}
