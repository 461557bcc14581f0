import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Process, run, tryRun } from "../../scripts/harness/processes.ts";
import { CODECS, eventually, sharedBroker, startBroker, storedCodecs } from "./broker.ts";
import { interopTest } from "./toolchains.ts";

const broker = sharedBroker({ "num.partitions": 2 });

/** A kcat command. The arguments are split at spaces, which none of them contains. */
function kcat(args, { bootstrapServers } = broker) {
  return ["kcat", "-b", bootstrapServers, "-X", "fetch.wait.max.ms=100", ...args.split(" ")];
}

const send = (args, input) => run(kcat(`-P ${args}`), { input });
const print = async (args) => (await run(kcat(args))).stdout;
const readJson = async (args) =>
  (await print(`-C -e -J ${args}`)).split("\n").filter(Boolean).map((line) => JSON.parse(line));

interopTest("kcat creates a topic by producing to it, and lists it", ["kcat"], async () => {
  await send("-t greetings", "hello\n");
  assert.equal(await print("-C -e -t greetings"), "hello\n");

  const { brokers, controllerid, topics } = JSON.parse(await print("-L -J -t greetings"));
  assert.deepEqual(brokers, [{ id: 1, name: broker.bootstrapServers }]);
  assert.equal(controllerid, 1);
  const partitions = [0, 1].map((partition) => ({ partition, leader: 1, replicas: [{ id: 1 }], isrs: [{ id: 1 }] }));
  assert.deepEqual(topics, [{ topic: "greetings", partitions }]);
});

interopTest("kcat reads back what it wrote with each codec and acks", ["kcat"], async () => {
  const compressible = "値 ".repeat(500);
  await Promise.all(CODECS.map(async (codec) => {
    const partition = `-t kcat-${codec} -p 0`;
    const expected = [];
    for (const acks of [-1, 1, 0]) {
      const options = `-z ${codec} -X acks=${acks} -X enable.idempotence=${acks === -1} -K : -Z -H acks=${acks}`;
      await send(`${partition} ${options}`, `key:${compressible}\n:no key\nno value:\n`);
      for (const [key, payload] of [["key", compressible], [null, "no key"], ["no value", null]]) {
        expected.push({ offset: expected.length, key, payload, headers: ["acks", `${acks}`] });
      }
    }
    await eventually(async () => {
      const records = await readJson(`${partition} -X check.crcs=true`);
      assert.deepEqual(
        records.map(({ offset, key, payload, headers }) => ({ offset, key, payload, headers })),
        expected,
      );
    });
    assert.ok((await storedCodecs(broker, `kcat-${codec}`)).has(codec), `No batch is stored as ${codec}`);
  }));
});

interopTest("kcat starts from a time or from the end", ["kcat"], async () => {
  const partition = "-t ticks -p 0";
  for (const value of ["early", "middle", "late"]) await send(partition, `${value}\n`);
  const [, middle] = await readJson(partition);

  assert.equal(await print(`-Q -t ticks:0:${middle.ts}`), "ticks [0] offset 1\n");
  assert.equal(await print(`-C -e ${partition} -o s@${middle.ts}`), "middle\nlate\n");
  assert.equal(await print(`-C -e ${partition} -o -1`), "late\n");
});

interopTest("kcat resumes from its committed offsets", ["kcat"], async () => {
  const consume = () => print("-G readers -e -X auto.offset.reset=earliest journal");
  await send("-t journal -p 0", "one\ntwo\n");
  assert.equal(await consume(), "one\ntwo\n");
  await send("-t journal -p 0", "three\n");
  assert.equal(await consume(), "three\n");
});

interopTest("kcat takes over from a member whose session expires", ["kcat"], async () => {
  await send("-t shifts", "start\n");
  const member = kcat("-G workers -X heartbeat.interval.ms=100 -X session.timeout.ms=6000 shifts");
  const holds = (process, count) => () => process.stderr.match(/assigned: .*/g)?.at(-1).split(",").length === count;
  await using survivor = new Process(member);
  await using casualty = new Process(member);
  await casualty.until("one partition", holds(casualty, 1));
  await survivor.until("one partition", holds(survivor, 1));

  casualty.signal("SIGKILL");
  await survivor.until("both partitions", holds(survivor, 2));
});

interopTest("kcat sends a 100 MB record once message.max.bytes and memory.max.bytes allow it", ["kcat"], async () => {
  const value = randomBytes(75_000_000).toString("base64");
  await using cleanup = new AsyncDisposableStack();
  const file = cleanup.adopt(await Deno.makeTempFile(), Deno.remove);
  await Deno.writeTextFile(file, value);
  const sendFile = `-P -t huge -p 0 -X message.max.bytes=104857600 ${file}`;

  assert.match((await tryRun(kcat(sendFile))).stderr, /Broker: Message size too large/);

  await using generous = await startBroker({
    properties: { "message.max.bytes": 104_857_600, "memory.max.bytes": 512 * 1024 * 1024 },
  });
  await run(kcat(sendFile, generous));
  const { stdout } = await run(
    kcat("-C -e -t huge -f %s -X check.crcs=true -X receive.message.max.bytes=200000000", generous),
  );
  assert.ok(stdout === value, `The ${stdout.length} bytes that came back are not those that were sent`);
});
