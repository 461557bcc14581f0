import assert from "node:assert/strict";
import { join } from "node:path";
import type { RivuletProcess } from "../../scripts/harness/brokers.ts";
import { Process, run } from "../../scripts/harness/command.ts";
import { countWrittenRecords, createTopic } from "../light_client.ts";
import { inRounds } from "../rounds.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const CONNECTIONS = 64;
const SECONDS = 3;
const RECORD = JSON.stringify({ item: "x".repeat(89) });

interface Load {
  name: string;
  route: string;
  type: string;
  body: string;
  records: number;
  isKeyed?: boolean;
  partitions?: number;
}

const envelopeOf = (records: number) => `{"records":[${Array(records).fill(`{"value":${RECORD}}`)}]}`;

const ONE_RECORD = { route: "/records", type: "application/json", body: RECORD, records: 1 };
/** For wrk, which then makes each request anew. */
const NEW_KEYS = `local count = 0
function request()
  count = count + 1
  wrk.headers["Idempotency-Key"] = "sale-" .. count
  return wrk.format()
end`;

const LOADS: Load[] = [
  { name: "One record", ...ONE_RECORD },
  { name: "One with an Idempotency-Key", ...ONE_RECORD, isKeyed: true },
  { name: "One with a key, for 6 partitions", ...ONE_RECORD, isKeyed: true, partitions: 6 },
  { name: "An envelope of one", route: "", type: "application/json", body: envelopeOf(1), records: 1 },
  { name: "100 lines", route: "/records", type: "application/x-ndjson", body: `${RECORD}\n`.repeat(100), records: 100 },
  { name: "An envelope of 100", route: "", type: "application/json", body: envelopeOf(100), records: 100 },
];

export const http: Scenario = {
  name: "http",
  about:
    `wrk posts records of ${RECORD.length} bytes over ${CONNECTIONS} connections, in turn to Rivulet and to a bare ` +
    `Deno.serve that only reads the body, for ${SECONDS} s a round`,
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    await using broker = await contender.start() as RivuletProcess;
    await using bare = new Process([
      Deno.execPath(),
      "run",
      "-A",
      join(import.meta.dirname!, "../bare_http_server.ts"),
    ]);
    const bareUrl = `http://127.0.0.1:${await bare.until("its port", () => /\d+(?=\n)/.exec(bare.stdout)?.[0])}`;
    const seconds = quick ? 1 : SECONDS;

    const measurements: Measurement[] = [];
    for (const [index, load] of LOADS.entries()) {
      measurements.push(
        ...await inRounds(quick, async (round) => {
          const topic = `load-${index}-${round}`;
          await createTopic(broker, topic, load.partitions ?? 1);
          const ours = await post(`${broker.httpUrl}/topics/${topic}${load.route}`, load, seconds);
          assert(await countWrittenRecords(broker, topic) >= ours.count * load.records, "Records are missing");
          // That frees the memory of its keys, of which all rounds together may have more than a node holds.
          assert((await fetch(`${broker.httpUrl}/topics/${topic}`, { method: "DELETE" })).ok, "The topic remains");
          const theirs = await post(bareUrl, load, seconds);
          return Object.entries({
            [`${load.name}, requests/s`]: ours.perSecond,
            ...load.records > 1 && { "The same, records/s": ours.perSecond * load.records },
            "Bare Deno.serve, requests/s": theirs.perSecond,
            "Rivulet ÷ bare": ours.perSecond / theirs.perSecond,
          }).map(([label, value]) => ({ label, value, better: "higher" }));
        }),
      );
    }
    return measurements;
  },
};

async function post(
  url: string,
  { type, body, isKeyed }: Load,
  seconds: number,
): Promise<{ count: number; perSecond: number }> {
  await using cleanup = new AsyncDisposableStack();
  const script = cleanup.adopt(await Deno.makeTempFile(), Deno.remove);
  await Deno.writeTextFile(
    script,
    `wrk.method = "POST"\nwrk.body = ${JSON.stringify(body)}\n${isKeyed ? NEW_KEYS : ""}`,
  );
  const flags = ["-t1", `-c${CONNECTIONS}`, `-d${seconds}`, "-H", `Content-Type: ${type}`, "-s", script];
  const { stdout } = await run(["wrk", ...flags, url]);
  assert.doesNotMatch(stdout, /Non-2xx|Socket errors/);
  return {
    count: Number(/(\d+) requests in/.exec(stdout)![1]),
    perSecond: Number(/Requests\/sec: *([\d.]+)/.exec(stdout)![1]),
  };
}
