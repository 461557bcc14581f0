/** The loads that need a real client. */
import assert from "node:assert/strict";
import { consume, type FranzTarget, produceFor, transactFor } from "./franz_client.ts";
import type { Load } from "./load.ts";
import { endOffsets, leaderPorts, producing, TIMEOUT_SECONDS } from "./replay/loads.ts";
import { sum } from "./statistics.ts";

/** Large enough to cost the client little. */
const TLS_RECORD_BYTES = 1000;
const PARTITIONS = 6;
const CONSUMED_REQUESTS = 3000;

export function producingOverTls({ hasSmallRequests }: Pick<FranzTarget, "hasSmallRequests"> = {}): Load {
  return {
    unit: "MB",
    partitions: PARTITIONS,
    async prepare({ client, tlsTarget }, topic) {
      await leaderPorts(client, topic, PARTITIONS);
      let acknowledged = 0;
      return {
        async run({ seconds }) {
          const target = { ...tlsTarget!, hasSmallRequests };
          const { records, perSecond } = await produceFor(target, topic, seconds, TLS_RECORD_BYTES, "none");
          acknowledged += records;
          return { seconds: records / perSecond, count: records * TLS_RECORD_BYTES / 1e6 };
        },
        async verify() {
          const stored = sum(await endOffsets(client, topic, PARTITIONS));
          assert.equal(stored, acknowledged, "The partitions do not hold what was acknowledged");
        },
      };
    },
  };
}

/** Each run reads a topic of 16 KB batches from its start. */
export const consumingOverTls: Load = {
  unit: "MB",
  partitions: PARTITIONS,
  async prepare(site, topic) {
    const options = { partitions: PARTITIONS, batchBytes: 16_000, valueBytes: TLS_RECORD_BYTES, inFlight: 5 };
    const filling = await producing(options).prepare(site, topic);
    const { count } = await filling.run({ seconds: TIMEOUT_SECONDS, requests: CONSUMED_REQUESTS });
    return {
      async run() {
        return { seconds: count / await consume(site.tlsTarget!, topic, count), count: count * TLS_RECORD_BYTES / 1e6 };
      },
      verify: filling.verify,
    };
  },
};

/** A transaction holds one record of 100 bytes for each of two partitions. */
export function transacting(producers: number): Load {
  const recordsInEach = 2;
  return {
    unit: "transactions",
    partitions: recordsInEach,
    async prepare({ client, target }, topic) {
      await leaderPorts(client, topic, recordsInEach);
      let committed = 0;
      return {
        async run({ seconds }) {
          const options = { recordBytes: 100, producers, recordsInEach };
          const { records, perSecond } = await transactFor(target, topic, seconds, options);
          committed += records;
          return { seconds: records / perSecond, count: records / recordsInEach };
        },
        verify: async () => void await consume(target, topic, committed),
      };
    },
  };
}
