import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { Process } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { CODECS, eventually, firstSegment, sharedBroker, startBroker } from "./broker.ts";
import { runTool, toolCommand, toolTest } from "./tools.ts";

const broker = sharedBroker();
const kafka = (line, input?) => runTool(line, broker, input);

toolTest("kafka-topics creates, lists, alters, describes and deletes a topic", async () => {
  const topics = (args) => kafka(`topics ${args} --topic orders`);
  assert.equal(await topics("--create --partitions 2 --config max.message.bytes=5000"), "Created topic orders.");
  assert.match(await kafka("topics --list"), /^orders$/m);
  await topics("--alter --partitions 3");

  const [summary, ...partitions] = (await topics("--describe")).split("\n");
  assert.match(summary, /^Topic: orders TopicId: [\w-]{22} PartitionCount: 3 ReplicationFactor: 1 Configs: /);
  assert.match(summary, /max\.message\.bytes=5000/);
  assert.deepEqual(
    partitions.map((line) => line.split(" Elr:")[0]),
    [0, 1, 2].map((partition) => `Topic: orders Partition: ${partition} Leader: 1 Replicas: 1 Isr: 1`),
  );

  await topics("--delete");
  assert.doesNotMatch(await kafka("topics --list"), /^orders$/m);
});

toolTest("kafka-console-consumer prints what kafka-console-producer sent, and kafka-get-offsets finds it", async () => {
  const parse = ["parse.key=true", "parse.headers=true", "null.marker=-"].map((each) => `--reader-property ${each}`);
  await kafka(
    `console-producer --topic chat ${parse.join(" ")}`,
    "from:ana\tk1\thello\nfrom:bo\t-\tno key\n-\tk3\t-\n",
  );

  const show = ["offset", "headers", "key"].map((field) => `--formatter-property print.${field}=true`);
  assert.deepEqual(
    (await kafka(`console-consumer --topic chat --from-beginning --max-messages 3 ${show.join(" ")}`)).split("\n"),
    ["Offset:0 from:ana k1 hello", "Offset:1 from:bo null no key", "Offset:2 NO_HEADERS k3 null"],
  );
  assert.equal(await kafka("get-offsets --topic chat"), "chat:0:3");
  assert.equal(await kafka("get-offsets --topic chat --time earliest"), "chat:0:0");
});

toolTest("kafka-configs changes a topic to LogAppendTime, and describes a broker", async () => {
  const configs = (args) => kafka(`configs --entity-type topics --entity-name stamped ${args}`);
  await kafka("topics --create --topic stamped --config max.message.bytes=5000");
  await configs("--alter --add-config message.timestamp.type=LogAppendTime --delete-config max.message.bytes");
  const [heading, ...overrides] = (await configs("--describe")).split("\n");
  assert.equal(heading, "Dynamic configs for topic stamped are:");
  assert.deepEqual(overrides.map((line) => line.split(" ")[0]), ["message.timestamp.type=LogAppendTime"]);

  for (const value of ["first", "second"]) await kafka("console-producer --topic stamped", `${value}\n`);
  const last = "--partition 0 --offset 1 --max-messages 1 --formatter-property print.timestamp=true";
  assert.match(await kafka(`console-consumer --topic stamped ${last}`), /^LogAppendTime:\d{13} second$/);
  assert.equal(await kafka("get-offsets --topic stamped --time max-timestamp"), "stamped:0:1");

  const settings = await kafka("configs --entity-type brokers --entity-name 1 --describe --all");
  assert.match(settings, /^message\.max\.bytes=1048588 sensitive=false/m);
  assert.match(settings, /^num\.partitions=1 sensitive=false/m);
});

toolTest("kafka-consumer-groups lists, describes, rewinds and deletes a group", async () => {
  const groups = (args) => kafka(`consumer-groups --group billing ${args}`);
  const consumer = "console-consumer --topic invoices --group billing --from-beginning";
  await kafka("console-producer --topic invoices", "a\nb\nc\n");
  {
    await using member = new Process(await toolCommand(consumer, broker));
    await member.until("three records", () => member.stdout === "a\nb\nc\n");
    assert.match(
      await groups("--describe --members"),
      /^billing console-consumer-\S+ \/127\.0\.0\.1 console-consumer 1$/m,
    );
    member.signal("SIGTERM");
    await member.wait();
  }
  assert.match(await kafka("consumer-groups --list --state"), /^billing Empty$/m);

  assert.match(await groups("--reset-offsets --topic invoices --shift-by -2 --execute"), /^billing invoices 0 1$/m);
  assert.match(await groups("--describe"), /^billing invoices 0 1 3 2 - - -$/m);
  assert.equal(await kafka(`${consumer} --max-messages 1`), "b");
  assert.match(await groups("--delete-offsets --topic invoices"), /^invoices 0 Successful$/m);
  assert.equal(await kafka(`${consumer} --max-messages 1`), "a");

  assert.match(await groups("--delete"), /'billing'.* was successful/);
  assert.doesNotMatch(await kafka("consumer-groups --list"), /^billing$/m);
});

toolTest("both perf tests run, and kafka-dump-log verifies the segment that they leave", async () => {
  const RECORDS_PER_CODEC = 2_000;
  const total = RECORDS_PER_CODEC * CODECS.length;
  for (const codec of CODECS) {
    const load = `--num-records ${RECORDS_PER_CODEC} --record-size 100 --throughput -1`;
    const report = await kafka(`producer-perf-test --topic perf ${load} --command-property compression.type=${codec}`);
    assert.match(report, new RegExp(`^${RECORDS_PER_CODEC} records sent`, "m"));
  }
  const [columns, figures] = (await kafka(`consumer-perf-test --topic perf --num-records ${total}`)).split("\n")
    .map((line) => line.split(", "));
  assert.equal(figures[columns.indexOf("data.consumed.in.nMsg")], `${total}`);

  const dump = await kafka(`dump-log --deep-iteration --files ${firstSegment(broker, "perf")}`);
  const all = (pattern) => Array.from(dump.matchAll(pattern), ([, value]) => value);
  assert.deepEqual(all(/^\| offset: (\d+) .* valueSize: 100 /gm).map(Number), [...Array(total).keys()]);
  assert.deepEqual([...new Set(all(/ compresscodec: (\w+)/g))], CODECS);
  assert.deepEqual([...new Set(all(/ isvalid: (\w+)/g))], ["true"]);
  assert.doesNotMatch(dump, /invalid bytes|Non-consecutive/);
});

toolTest("kafka-configs sets a group's configs and the log level, and lists the groups that have configs", async () => {
  await kafka(
    "configs --entity-type groups --entity-name workers --alter --add-config share.auto.offset.reset=earliest",
  );
  assert.match(
    await kafka("configs --entity-type groups --describe"),
    /workers are:\nshare.auto.offset.reset=earliest /,
  );
  await kafka("configs --broker-logger 1 --alter --add-config root=WARN");
  assert.match(await kafka("configs --broker-logger 1 --describe"), /^root=WARN /m);
});

toolTest("kafka-reassign-partitions moves a replica to another of log.dirs, under a throttle", async () => {
  using directory = temporaryDirectory();
  const [one, two, plan] = ["one", "two", "plan.json"].map((name) => `${directory.path}/${name}`);
  await using own = await startBroker({ properties: { "log.dirs": `${one},${two}` } });
  await runTool("console-producer --topic moved", own, "a\nb\n");
  const [from, to] = existsSync(`${one}/moved-0`) ? [one, two] : [two, one];
  const partitions = [{ topic: "moved", partition: 0, replicas: [1], log_dirs: [to] }];
  await Deno.writeTextFile(plan, JSON.stringify({ version: 1, partitions }));
  const reassign = (args) => runTool(`reassign-partitions --reassignment-json-file ${plan} ${args}`, own);
  assert.match(await reassign("--execute --replica-alter-log-dirs-throttle 100000"), /started moving log directory/);
  await eventually(() => assert(existsSync(`${to}/moved-0`) && !existsSync(`${from}/moved-0`)));
  assert.match(await reassign("--verify"), /replica moved-0-1 completed successfully[^]*Clearing broker-level/);
  assert.equal(await runTool("get-offsets --topic moved", own), "moved:0:2");
});
