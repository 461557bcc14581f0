import { warmUp } from "../franz_client.ts";
import { latenciesAtFixedRate } from "../java_clients.ts";
import { createTopic } from "../light_client.ts";
import { inRounds } from "../rounds.ts";
import type { Scenario } from "./scenario.ts";

const RECORDS_PER_SECOND = 10_000;
const RECORD_BYTES = 100;
const SECONDS = 6;
const ROUNDS = 5;

export const latency: Scenario = {
  name: "latency",
  about:
    `${RECORDS_PER_SECOND.toLocaleString("en")} records of ${RECORD_BYTES} bytes a second for ${SECONDS} s a round, ` +
    "1 partition, acks=all, linger.ms=0",

  async measure(contender, { quick }) {
    await using broker = await contender.start();
    await warmUp(broker, quick, RECORD_BYTES);
    await createTopic(broker, "latency", 1);
    const records = RECORDS_PER_SECOND * (quick ? 2 : SECONDS);
    const rounds = Math.min(quick ? 1 : ROUNDS, contender.maxRounds);
    // One run of the clients spans all rounds, so that the first warms them up too.
    const all = await latenciesAtFixedRate(broker, "latency", (1 + rounds) * records, RECORD_BYTES, RECORDS_PER_SECOND);
    return await inRounds(quick, (round) => {
      const sortedMs = all.slice(round * records, (round + 1) * records).sort();
      return Promise.resolve([50, 99, 99.9].map((percentile) => ({
        label: `Produce to consume, p${percentile}, ms`,
        value: sortedMs[Math.ceil(records * percentile / 100) - 1],
        better: "lower",
      })));
    }, rounds);
  },
};
