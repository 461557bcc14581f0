import assert from "node:assert/strict";
import type { RivuletProcess } from "../../scripts/harness/brokers.ts";
import * as franz from "../franz_client.ts";
import { createTopic } from "../light_client.ts";
import { cpuSeconds } from "../process_stats.ts";
import { inRounds } from "../rounds.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const WORKERS = 4;
const LINE = `${JSON.stringify({ item: "x".repeat(89) })}\n`;
const LIMITS = [1, 100, 1000];
/** With a small limit, a round takes only the front of a long queue. */
const MAX_TAKES = 500;
const QUEUES = [
  { records: 1000, perPost: 1 },
  { records: 60_000, perPost: 150 },
  { records: 60_000, perPost: 5000 },
];

export const jobs: Scenario = {
  name: "jobs",
  about: `${WORKERS} workers take and acknowledge jobs of 100 bytes in one partition, over HTTP and with franz-go`,
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    const properties = { "group.share.min.heartbeat.interval.ms": 500 };
    await using broker = await contender.start({ properties }) as RivuletProcess;
    const measurements: Measurement[] = [];
    for (const [at, queue] of QUEUES.entries()) {
      const topic = `jobs-${at}`;
      const postCount = Math.ceil(queue.records / queue.perPost / (quick ? 10 : 1));
      const records = postCount * queue.perPost;
      await createTopic(broker, topic, 1);
      for (let i = 0; i < postCount; i++) {
        await post(`${broker.httpUrl}/topics/${topic}/records`, LINE.repeat(queue.perPost), "application/x-ndjson");
      }
      const timed = async (name: string, drain: () => Promise<Drained>): Promise<Measurement[]> => {
        const cpuAtStart = cpuSeconds(broker.pid);
        const drained = await drain();
        const cpuMicros = (cpuSeconds(broker.pid) - cpuAtStart) / drained.records * 1e6;
        return [
          {
            label: `${records} in posts of ${queue.perPost}, ${name}, jobs/s`,
            value: drained.perSecond,
            better: "higher",
          },
          { label: "The same, broker CPU, µs/job", value: cpuMicros, better: "lower" },
        ];
      };
      measurements.push(
        ...await inRounds(quick, async (round) => {
          const found: Measurement[] = [];
          for (const limit of LIMITS) {
            const group = `${broker.httpUrl}/groups/${topic}-${round}-${limit}`;
            const count = Math.min(records, limit * MAX_TAKES / (quick ? 10 : 1));
            found.push(...await timed(`limit=${limit}`, () => work(group, `topic=${topic}&limit=${limit}`, count)));
          }
          return [
            ...found,
            ...await timed("franz-go", () => franz.share(broker, topic, records, `${topic}-${round}`, WORKERS)),
          ];
        }),
      );
    }
    return measurements;
  },
};

interface Drained {
  readonly records: number;
  readonly perSecond: number;
}

async function work(groupUrl: string, query: string, count: number): Promise<Drained> {
  const startMs = performance.now();
  const done = new Set<number>();
  await Promise.all(Array.from({ length: WORKERS }, async () => {
    while (done.size < count) {
      const { records } = await post(`${groupUrl}/take?${query}&timeout=10`) as {
        records: { offset: number; receipt: string }[];
      };
      if (records.length === 0) continue;
      await post(`${groupUrl}/acknowledge`, JSON.stringify({ receipts: records.map(({ receipt }) => receipt) }));
      for (const { offset } of records) {
        assert(!done.has(offset), "A job came twice");
        done.add(offset);
      }
    }
  }));
  return { records: done.size, perSecond: done.size / (performance.now() - startMs) * 1000 };
}

async function post(url: string, body?: string, type = "application/json"): Promise<unknown> {
  const reply = await fetch(url, { method: "POST", body, headers: { "content-type": type } });
  const text = await reply.text();
  assert(reply.ok, text);
  return JSON.parse(text);
}
