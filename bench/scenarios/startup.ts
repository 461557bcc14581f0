import { setTimeout as sleep } from "node:timers/promises";
import type { Target } from "../contenders.ts";
import { createTopic, sendOneRecord } from "../light_client.ts";
import { ageMs, residentMegabytes } from "../process_stats.ts";
import { inRounds } from "../rounds.ts";
import type { Scenario } from "./scenario.ts";

const IDLE_SECONDS = 30;

export const startup: Scenario = {
  name: "startup",
  about: `launch on an empty data directory, create a topic, send one record, then idle for ${IDLE_SECONDS} s`,

  async measure(contender, { quick }) {
    const launches = await inRounds(quick, async () => {
      await using broker = await contender.start();
      await writeFirstRecord(broker);
      return [{ label: "Launch to first acknowledged record, ms", value: ageMs(broker.pid), better: "lower" }];
    });
    await using broker = await contender.start();
    await writeFirstRecord(broker);
    await sleep(quick ? 1000 : IDLE_SECONDS * 1000);
    return [...launches, {
      label: "Idle resident memory, MB",
      value: residentMegabytes(broker.pid).now,
      better: "lower",
    }];
  },
};

async function writeFirstRecord(broker: Target): Promise<void> {
  await createTopic(broker, "first", 1);
  await sendOneRecord(broker, "first");
}
