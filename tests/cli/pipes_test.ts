import assert from "node:assert/strict";
import { join } from "node:path";
import { findCoordinatorApi } from "../../protocol/messages/find_coordinator.ts";
import { Process, RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { TransactionalRequests } from "../support/transactions.ts";
import { commandFor, commandsAt, fails, jsonLines, numberLines, sharedRealBroker, succeeds, until } from "./support.ts";

const broker = sharedRealBroker();
const { attempt, run, json, start, inShell, records } = commandsAt(broker);
const valuesIn = async (topic) => (await records(topic)).map(({ value }) => value);
const committedBy = async (group) => (await json(`groups describe ${group}`))[0].offsets[0]?.committed ?? 0;

Deno.test("a BOM and line ends are no part of a record, and an empty line is one", async () => {
  await run("produce windows", "\uFEFFa\r\n\r\n\uFEFFb\rc\n \nlast");
  assert.deepEqual(await valuesIn("windows"), ["a", "", "\uFEFFb\rc", " ", "last"]);
});

Deno.test("UTF-16 is refused, unless it is one whole record", async () => {
  for (const text of [String.raw`\xff\xfea\0\r\0\n\0`, String.raw`\xfe\xff\0a`]) {
    await fails(inShell(`printf '${text}' | "$@"`, "produce wide"), /^Cannot produce line 1: the input is UTF-16; /);
  }
  await succeeds(inShell(String.raw`printf '\xff\xfea\0' | "$@"`, "produce wide --whole"));
  assert.deepEqual(await valuesIn("wide"), ["//5hAA=="]);
});

Deno.test("an empty line is passed over where a line has parts, and still counted", async () => {
  await run("produce gaps --from-json", '\uFEFF{"key":"a","value":"1"}\r\n\r\n');
  await fails(
    attempt("produce gaps --key-separator :", "\r\nb:2\r\n\r\nc\r\n"),
    /^Cannot produce line 4: .*\(1 record /,
  );
  await fails(attempt("produce gaps --from-json", '{"item":"tea"}'), /^Cannot produce line 1: it has no "value"/);
  assert.equal(await run("consume gaps --from-beginning --exit-at-end --key-separator :"), "a:1\nb:2\n");
});

Deno.test("a line of an HTTP read is refused, since its base64 would be stored as text", async () => {
  const lines = [
    { value: "a", headers: [{ key: "h", value: "aGVsbG8=" }], cursor: "WyJQ" },
    { value: "//4=", value_format: "binary" },
    { key: "//4=", value: "a", key_format: "binary" },
  ];
  for (const line of lines) {
    await fails(attempt("produce gaps --from-json", JSON.stringify(line)), /line 1: it is from a read over HTTP/);
  }
});

Deno.test("a line of only spaces is passed over where it lacks the parts of a record", async () => {
  await run("produce blanks --from-json", '  \n{"key":"a","value":"1"}\n \t\r\n ');
  await run("produce blanks --key-separator ::", "   \nb:::2\n\t\n");
  await run("produce blanks --property parse.headers=true", " \nh:1\t3\n");
  await run("produce blanks --property parse.key=true", " \n \t\n");
  assert.deepEqual(
    (await records("blanks")).map(({ key, value }) => [key, value]),
    [["a", "1"], ["b", ":2"], [null, "3"], [" ", ""]],
  );
});

Deno.test("the partition in a line of JSON is kept on request, and otherwise said to be dropped", async () => {
  await run("topics create placed --partitions 3");
  const lines = (...partitions) =>
    partitions.map((partition) => JSON.stringify({ partition, key: "k", value: `${partition}` })).join("\n");
  const dropped = await attempt("produce placed --from-json", lines(0, 1, "x"));
  assert.equal(dropped.code, 0);
  assert.match(dropped.stderr, /^Records are placed by key, .*--keep-partition.*\n$/);

  const keeping = "produce placed --from-json --keep-partition";
  assert.equal((await attempt(keeping, lines(0, 1, undefined))).stderr, "");
  await fails(
    attempt(keeping, lines(2, 3)),
    /^Cannot produce line 2: it is for partition 3, .* 3 partitions;.*\(1 rec/,
  );
  await fails(attempt(keeping, lines("1")), /^Cannot produce line 1: its partition is not a whole number/);
  await fails(attempt("produce placed --keep-partition", "a"), /add --from-json/);
  assert.deepEqual(
    (await records("placed")).map(({ partition, value }) => `${partition}:${value}`).sort(),
    ["0:0", "1:1", "2:0", "2:1", "2:2", "2:undefined", "2:x"],
  );
});

Deno.test("a line can start with its headers, as for Kafka's script", async () => {
  const line = "produce headed --property parse.key=true --property parse.headers=true --null-marker -";
  await run(`${line} --header z=9`, "a:1:2,b:-\tk\tv\tw\n-\tl\tx\n");
  await run(
    `${line} --property headers.delimiter=| --property headers.separator=; --property headers.key.separator==`,
    "a=1,2;b=|m\ty",
  );
  await fails(attempt(line, "a\tk\tv\n"), /^Cannot produce line 1: it has no ":"; put that between each header's key/);
  assert.deepEqual(
    (await records("headed")).map(({ headers, key, value }) => [headers.map(Object.values), key, value]),
    [
      [[["a", "1:2"], ["b", null], ["z", "9"]], "k", "v\tw"],
      [[["z", "9"]], "l", "x"],
      [[["a", "1,2"], ["b", ""]], "m", "y"],
    ],
  );
});

Deno.test("output that cannot be written is a failure of one line", async () => {
  for (const line of ["topics list", "topics list --json", "topics list --help"]) {
    await fails(inShell('"$@" > /dev/full', line), /^Cannot write the output: No space/);
  }
});

Deno.test("reading from the end to the end says why it found nothing", async () => {
  await run("produce past", "a\n");
  const { code, stdout, stderr } = await attempt("consume past --exit-at-end");
  assert.deepEqual([code, stdout], [0, ""]);
  assert.match(stderr, /^Reading started at the end, .*--from-beginning/);
});

Deno.test("any bytes come back as they were, also through JSON", async () => {
  using directory = temporaryDirectory();
  const [given, taken] = ["given", "taken"].map((name) => join(directory.path, name));
  const bytes = Uint8Array.from({ length: 700_000 }, (_, at) => at * 7);
  await Deno.writeFile(given, bytes);
  await run(`produce binary --whole --key k --header h=v --file ${given}`);
  await run("produce copy --from-json", await run("consume binary --from-beginning --exit-at-end --json"));
  assert.deepEqual(await records("copy"), (await records("binary")).map((record) => ({ ...record, topic: "copy" })));
  await succeeds(inShell(`"$@" > ${taken}`, "consume copy --from-beginning --exit-at-end"));
  assert.deepEqual((await Deno.readFile(taken)).toHex(), `${bytes.toHex()}0a`);
});

Deno.test("a bad line is named, with all before it stored and nothing after", async () => {
  await fails(
    attempt("produce halted --key-separator :", "a:1\nb:2\nc\nd:4\n"),
    /^Cannot produce line 3: it has no ":"; .*\(2 records acknowledged before it\)/,
  );
  await fails(
    attempt("produce halted --from-json", '{"value":3}'),
    /^Cannot produce line 1: its value is not a string/,
  );
  await fails(inShell('"$@" < /dev/zero', "produce halted"), /^Cannot produce line 1: it is over 67.1 MB/);
  assert.deepEqual(await valuesIn("halted"), ["1", "2"]);
});

Deno.test("a line is stored as soon as it is read, and Ctrl-C is no success", async () => {
  await run("topics create live");
  await using consumer = start("consume live --from-beginning");
  await using producer = start("produce live");
  producer.write("whole\nha");
  await consumer.until("the line", () => consumer.stdout === "whole\n");
  producer.signal("SIGINT");
  const { code, stderr } = await producer.wait();
  assert.deepEqual([code, stderr], [130, "Interrupted before the end of the input (1 record acknowledged)\n"]);

  await run("topics alter live --partitions 2");
  await run("produce live --partition 1", "new\n");
  await consumer.until("the new partition", () => consumer.stdout === "whole\nnew\n");
  await run("topics delete live --yes");
  await fails(consumer.wait(), /^Cannot consume topic "live": Topic "live" does not exist/);
});

Deno.test("a closed pipe ends it quietly, even on a quiet topic", async () => {
  await run("produce quiet", "a\nb\n");
  assert.equal(await succeeds(inShell('"$@" | head -1', "consume quiet --from-beginning")), "a\n");
});

Deno.test("what was not written out is not committed", async () => {
  await run("produce long", numberLines(0, 100_000));
  assert.equal(await succeeds(inShell('"$@" | head -1', "consume long --from-beginning --group head")), "0\n");
  assert.equal(await committedBy("head"), 0);
  await fails(inShell('"$@" > /dev/full', "consume long --from-beginning --group full"), /^Cannot write .*No space/);
  assert.equal(await committedBy("full"), 0);

  const [program, ...args] = commandFor(broker, "consume long --from-beginning --group stuck");
  await using stuck = new Deno.Command(program, { args, stdout: "piped" }).spawn();
  const reader = stuck.stdout.getReader();
  await reader.read();
  stuck.kill("SIGINT");
  assert.equal((await stuck.status).code, 0);
  await reader.cancel();
  assert.equal(await committedBy("stuck"), 0);
});

Deno.test("a group that starts at the end misses nothing between its runs", async () => {
  await run("produce shifts", "before\n");
  assert.equal(await run("consume shifts --group late --exit-at-end"), "");
  await run("produce shifts", "between\n");
  assert.equal(await run("consume shifts --group late --exit-at-end"), "between\n");
});

Deno.test("a group that starts at the end reads a new partition from its start", async () => {
  await run("produce growing", "before\n");
  await using consumer = start("consume growing --group watchful");
  await until(async () => /^growing +0 +1 /m.test((await attempt("groups describe watchful")).stdout));
  consumer.signal("SIGSTOP");
  await run("topics alter growing --partitions 2");
  await run("produce growing --partition 1", "new\n");
  consumer.signal("SIGCONT");
  assert.equal(await consumer.until("the record", () => consumer.stdout), "new\n");
});

Deno.test("a group that has read into an open transaction is neither held up nor set back", async () => {
  await run("topics create open");
  const [client, transaction] = [await broker.connect(), new TransactionalRequests("open")];
  await until(async () => {
    await client.call(findCoordinatorApi, { key: "open", keyType: 1 }, 3);
    transaction.adopt(await transaction.init()(client));
    return transaction.producer.producerId >= 0;
  });
  assert.equal((await transaction.produce("open", ["a", "b"])(client)).errorCode, 0);
  const consume = "consume open --group ahead --from-beginning --exit-at-end";
  assert.equal(await run(`${consume} --isolation-level read_uncommitted`), "a\nb\n");
  assert.equal(await run(consume), "");
  assert.equal(await committedBy("ahead"), 2);
});

Deno.test("a client's properties may come through a pipe", async () => {
  const script = '"$@" --command-config <(echo security.protocol=SSL) <<< secret';
  for (const line of ["produce piped", "consume piped"]) await fails(inShell(script, line), /TLS handshake failed/);
});

Deno.test("a report that cannot be written fails in one line", async () => {
  await fails(inShell('"$@" > /dev/full', "topics list"), /^Cannot write the output: No space/);
});

Deno.test("under nohup, a hang-up does not end it", async () => {
  await run("produce detached", "before\n");
  await using consumer = new Process(["nohup", ...commandFor(broker, "consume detached --from-beginning")]);
  await consumer.until("the first record", () => consumer.stdout);
  consumer.signal("SIGHUP");
  await run("produce detached", "after\n");
  await consumer.until("the second", () => consumer.stdout === "before\nafter\n");
});

Deno.test("two members share a topic, and hand over without a repeat", async () => {
  await run("topics create shared --partitions 2");
  await using first = start("consume shared --group pair --from-beginning");
  await using second = start("consume shared --group pair --from-beginning");
  await until(async () => /shared-\d\n.* shared-\d\n$/.test((await attempt("groups describe pair --members")).stdout));
  for (const partition of [0, 1]) await run(`produce shared --partition ${partition}`, `${partition}\n`);
  await until(() => first.stdout && second.stdout);
  first.signal("SIGTERM");
  await first.succeed();
  const [theirs, own] = [first.stdout, second.stdout];
  await run(`produce shared --partition ${theirs.trim()}`, "handed over\n");
  await second.until("the other's partition", () => second.stdout.includes("handed"));
  assert.deepEqual([[theirs, own].sort(), second.stdout], [["0\n", "1\n"], `${own}handed over\n`]);
});

Deno.test("names and records cannot command a terminal", async () => {
  const escape = "\x1b[2J\x9b";
  await run("produce sly", `a${escape}\tb\n`);
  assert.equal(await run(`consume sly --from-beginning --exit-at-end --group g${escape}`), `a${escape}\tb\n`);
  assert.match(await run("groups list"), /^g\\u001b\[2J\\u009b +Empty/m);
  assert.match(await run("groups list --json"), /"g\\u001b\[2J\\u009b"/);
  const command = commandFor(broker, "consume sly --from-beginning --exit-at-end").map((word) => `'${word}'`).join(" ");
  assert.equal(await succeeds(tryRun(["script", "-qec", command, "/dev/null"])), "a\\u001b[2J\\u009b\tb\r\n");
});

Deno.test("dump-log shows a segment, and finds each kind of damage", async () => {
  const dump = (...args) => tryRun([...RIVULET_FROM_SOURCE, "dump-log", ...args]);
  for (const lines of ["a\nb\n", "c\n", "d\n"]) await run("produce dumped --compression gzip --key k", lines);
  const live = await until(async () => {
    const result = await dump(join(broker.dataDir, "dumped-0"));
    return result.stdout.includes("4 records") && result;
  });
  assert.equal(live.code, 0);
  assert.match(live.stderr, /^The newest records may be only in \S+\/journal; .*\n$/);

  using directory = temporaryDirectory();
  const partition = join(directory.path, "dumped-0");
  await Deno.mkdir(partition);
  const segment = "00000000000000000000.log";
  await Deno.copyFile(join(broker.dataDir, "dumped-0", segment), join(partition, segment));
  assert.match(
    await succeeds(dump(partition, "--print-data-log")),
    /^POSITION .*\n0 +0-1 +2 +\d+ +0 +gzip +\S+Z +id \d+ epoch 0 sequence 0\n {2}\| 0 {2}\S+Z {2}key="k" value="a" [^]*: 4 records in 3 batches, all sound\n$/,
  );
  const entries = jsonLines(await succeeds(dump(partition, "--deep-iteration", "--json")));
  assert.equal(entries.map(({ kind }) => kind).join(" "), "batch record record batch record batch record file");
  const [, second, third] = entries.filter(({ kind }) => kind === "batch");

  const copy = join(directory.path, segment);
  const sound = await Deno.readFile(entries.at(-1).file);
  for (
    const [bytes, { position }, problem, records] of [
      [sound.with(third.position - 1, 0xff), second, /checksum is wrong/, 3],
      [sound.with(second.position + 8, 0x7f), second, /no batch starts here/, 3],
      [sound.with(third.position + 7, 0), third, /starts at offset 0, where at least 3 was due/, 3],
      [sound.subarray(0, -1), third, /no whole batch is left/, 3],
    ]
  ) {
    await Deno.writeFile(copy, bytes);
    const { code, stdout, stderr } = await dump("--files", copy, "--verify-only", "--json");
    const [damage, totals] = jsonLines(stdout);
    assert.deepEqual([code, damage.position, totals.records], [2, position, records]);
    assert.match(damage.problem, problem);
    assert.match(stderr, /^Found damage in .*\n$/);
  }
  await fails(dump(broker.dataDir), /holds no .log file; name a partition's directory/);
  await fails(dump("--files", join(directory.path, "absent"), "--files", partition), /there is no such file/);
  await fails(
    tryRun(["bash", "-c", '"$@" <(echo damage)', "-", ...RIVULET_FROM_SOURCE, "dump-log"]),
    /it is a pipe or a device/,
  );
});
