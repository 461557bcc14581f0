import { setTimeout as sleep } from "node:timers/promises";
import { createTopic, sendOneRecord } from "../light_client.ts";
import { ageMs, residentMegabytes } from "../process_stats.ts";
import type { Contender } from "../contenders.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const IDLE_SECONDS = 30;

export const startup: Scenario = {
  name: "startup",
  about: `launch on an empty data directory, create a topic, send one record, then idle for ${IDLE_SECONDS} s`,

  async measure(contender, { quick }) {
    // The first launch unpacks the executable, fills caches and warms the client.
    await launch(contender, 0);
    return launch(contender, quick ? 1 : IDLE_SECONDS);
  },
};

async function launch(contender: Contender, idleSeconds: number): Promise<Measurement[]> {
  await using broker = await contender.start();
  await createTopic(broker, "first", 1);
  await sendOneRecord(broker, "first");
  const firstRecordMs = ageMs(broker.pid);
  await sleep(idleSeconds * 1000);
  return [
    { label: "Launch to first acknowledged record, ms", value: firstRecordMs, better: "lower" },
    { label: "Idle resident memory, MB", value: residentMegabytes(broker.pid).now, better: "lower" },
  ];
}
