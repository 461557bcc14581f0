import { latenciesAtFixedRate } from "../java_clients.ts";
import { createTopic } from "../light_client.ts";
import type { Scenario } from "./scenario.ts";

const RECORDS_PER_SECOND = 10_000;
const RECORD_BYTES = 100;
const SECONDS = 30;

export const latency: Scenario = {
  name: "latency",
  about: `${RECORDS_PER_SECOND.toLocaleString("en")} records of ${RECORD_BYTES} bytes a second for ${SECONDS} s, ` +
    "1 partition, acks=all, linger.ms=0",

  async measure(contender, { quick }) {
    await using broker = await contender.start();
    await createTopic(broker, "latency", 1);
    const records = RECORDS_PER_SECOND * (quick ? 2 : SECONDS);
    // An equal run comes first, to warm up the broker and the clients.
    const all = await latenciesAtFixedRate(broker, "latency", 2 * records, RECORD_BYTES, RECORDS_PER_SECOND);
    const sortedMs = all.slice(records).sort();
    return [50, 99, 99.9].map((percentile) => ({
      label: `Produce to consume, p${percentile}, ms`,
      value: sortedMs[Math.ceil(records * percentile / 100) - 1],
      better: "lower",
    }));
  },
};
