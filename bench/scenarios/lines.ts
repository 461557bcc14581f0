import assert from "node:assert/strict";
import type { RivuletProcess } from "../../scripts/harness/brokers.ts";
import { run } from "../../scripts/harness/command.ts";
import { countWrittenRecords, createTopic } from "../light_client.ts";
import { inRounds } from "../rounds.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const LINE_COUNT = 1_000_000;
const QUICK_LINE_COUNT = 10_000;
const LINE_BYTES = 140;
const TIMEOUT_MS = 300_000;

export const lines: Scenario = {
  name: "lines",
  about: `A million lines of JSON, of ${LINE_BYTES} bytes each, are written to one partition and read back, by kcat ` +
    "and then by each of Rivulet's own interfaces, whose times are multiples of kcat's",
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    await using broker = await contender.start() as RivuletProcess;
    await using cleanup = new AsyncDisposableStack();
    const count = quick ? QUICK_LINE_COUNT : LINE_COUNT;
    const file = cleanup.adopt(await Deno.makeTempFile(), Deno.remove);
    await Deno.writeTextFile(file, Array.from({ length: count }, (_, at) => lineOf(at)).join(""));
    const env = {
      FILE: file,
      COUNT: `${count}`,
      KAFKA: broker.bootstrapServers,
      HTTP: broker.httpUrl,
      RIVULET: contender.executable!,
      XDG_CACHE_HOME: Deno.env.get("TMPDIR")!,
    };
    const shell = async (script: string, topic: string) =>
      (await run(["bash", "-o", "pipefail", "-c", script], { env: { ...env, TOPIC: topic }, timeoutMs: TIMEOUT_MS }))
        .stdout;

    const write = async (topic: string, script: string) => {
      await createTopic(broker, topic, 1);
      const seconds = await timed(() => shell(script, topic));
      assert.equal(await countWrittenRecords(broker, topic), count, script);
      return seconds;
    };
    const read = (script: string, linesForEach = 1) =>
      timed(async () => {
        const lineCount = Number(await shell(`${script} | wc -l`, "kcat-0"));
        // Besides the records, a stream has a few lines of its own.
        assert(lineCount >= count * linesForEach && lineCount < count * linesForEach + 10, `${lineCount}: ${script}`);
      });
    const records = '"$HTTP/topics/$TOPIC/records';
    // With its default queue, kcat pauses for a second whenever that is full, which would flatter the others.
    const kcat = "kcat -C -q -X queued.min.messages=$COUNT -X queued.max.messages.kbytes=1000000";
    const consume = '"$RIVULET" consume "$TOPIC" --bootstrap-server "$KAFKA" --from-beginning --max-messages $COUNT';

    return await inRounds(quick, async (round) => [
      ...multiplesOf("kcat -P", await write(`kcat-${round}`, 'kcat -P -b "$KAFKA" -t "$TOPIC" < "$FILE"'), {
        "An NDJSON POST": await write(
          `post-${round}`,
          `curl -fsS -X POST -T "$FILE" -H 'Content-Type: application/x-ndjson' ${records}"`,
        ),
        "rivulet produce": await write(
          `produce-${round}`,
          '"$RIVULET" produce "$TOPIC" --bootstrap-server "$KAFKA" < "$FILE"',
        ),
      }),
      ...multiplesOf("kcat -C", await read(`${kcat} -b "$KAFKA" -t "$TOPIC" -o beginning -c $COUNT`), {
        "An event stream": await read(`curl -fsS -H 'Accept: text/event-stream' ${records}?limit=$COUNT"`, 3),
        "An NDJSON read": await read(`curl -fsS -H 'Accept: application/x-ndjson' ${records}"`),
        "Paged reads": await timed(() => readPages(`${broker.httpUrl}/topics/kcat-0/records`, count)),
        "rivulet consume": await read(consume),
        "rivulet consume --json": await read(`${consume} --json`),
      }),
    ]);
  },
};

function lineOf(id: number): string {
  const sale = {
    id,
    till: `till-${id % 8}`,
    item: "green tea",
    quantity: 1 + id % 5,
    price: 3.25,
    paid: true,
    note: "",
  };
  return `${JSON.stringify({ ...sale, note: "x".repeat(LINE_BYTES - 1 - JSON.stringify(sale).length) })}\n`;
}

/** Follows the cursor over one connection, up to the empty page. */
async function readPages(url: string, count: number): Promise<void> {
  let lastOffset;
  for (let query = "";;) {
    const reply = await fetch(url + query);
    const page = await reply.bytes();
    assert.equal(reply.status, 200);
    const found = /.*"offset":(\d+)/.exec(new TextDecoder().decode(page.subarray(-2 * LINE_BYTES)));
    if (!found) return assert.equal(lastOffset, count - 1);
    lastOffset = Number(found[1]);
    query = `?cursor=${reply.headers.get("rivulet-cursor")}`;
  }
}

async function timed(task: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await task();
  return (performance.now() - startMs) / 1000;
}

function multiplesOf(yardstick: string, yardstickSeconds: number, seconds: Record<string, number>): Measurement[] {
  return [
    { label: `${yardstick}, s`, value: yardstickSeconds },
    ...Object.entries(seconds).map(([name, each]) => ({ label: `${name} ÷ kcat`, value: each / yardstickSeconds })),
  ].map((measurement) => ({ ...measurement, better: "lower" }));
}
