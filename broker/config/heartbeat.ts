import { isInternalTopic } from "../base/internal_topics.ts";
import type { Given } from "./given.ts";

/** Whether the site writes a heartbeat to the remote. Refuses settings that would have no effect. */
export function resolveHeartbeat(given: Given): boolean {
  const isNamed = given.value("site.name") !== null;
  for (const name of ["uplink.heartbeat.topic", "uplink.heartbeat.interval.ms"] as const) {
    if (given.choice(name) && !isNamed) given.refuse(name, "only a named site writes a heartbeat; set site.name too");
  }
  const topic = given.value("uplink.heartbeat.topic");
  if (isInternalTopic(topic) || topic === given.value("uplink.progress.topic")) {
    const name = given.choice("uplink.heartbeat.topic") ? "uplink.heartbeat.topic" : "uplink.progress.topic";
    given.refuse(name, "that topic has another use; name another");
  }
  return isNamed && given.value("uplink.bootstrap.servers") !== null;
}
