/** What the commands do alike against Rivulet and Apache Kafka. */
import assert from "node:assert/strict";
import { commandsAt, fails, numberLines, until } from "./support.ts";

export function testCommands(broker, test) {
  const { attempt, run, json, start, records } = commandsAt(broker);
  // Kafka's brokers learn of a change a moment after it is confirmed.
  const shows = (line, pattern) => until(async () => pattern.test((await attempt(line)).stdout));

  test("a site file is applied once, and so is its export", async () => {
    const file = (retention) => `
      topics:
        applied: { partitions: 2, configs: { retention.ms: ${retention}, min.cleanable.dirty.ratio: .50 } }
      quotas:
        - { client: applied, producer_byte_rate: 1MiB }`;
    const settles = (text) =>
      until(async () => /^Nothing to change/.test((await attempt("apply - --dry-run", text)).stdout));
    assert.match((await attempt("apply -", file("soon"))).stderr, /^standard input:3: .*retention.ms/);
    assert.match(await run("apply -", file("7d")), /^\+ topic applied: 2 partitions.*\n\+ quota .*\nMade 2 changes/);
    await settles(file("604800000"));
    assert.match(await run("apply -", file("1h")), /^~ config retention.ms of topic applied: 3600000, was 604800000/);
    await settles(file("1h"));
    assert.equal(await run("apply - --prune --dry-run", await run("export")), "Nothing to change.\n");
    await run("topics delete applied --yes");
    await run("configs alter --client applied --delete-config producer_byte_rate");
  });

  test("a topic is created, described, altered and deleted", async () => {
    assert.equal(
      await run("topics create --topic life --partitions 2 --replication-factor 1 --config retention.ms=90000000"),
      "Created topic life with 2 partitions and 1 replica of each.\n",
    );
    await fails(attempt("topics create life"), /^Cannot create topic "life": .*exists; .*--if-not-exists/);
    await fails(attempt("topics create unborn a/b"), /^Cannot create topics "unborn", "a\/b": .*a\/b.*; /);
    assert.deepEqual(await json("topics create life --if-not-exists"), [{ topic: "life", created: false }]);
    await fails(
      attempt("topics alter life --partitions 1 --config segment.ms=70000"),
      /^Cannot alter .*2 partition.*; /,
    );
    await run("topics alter life --partitions 3 --config cleanup.policy=compact,delete --delete-config retention.ms");
    await shows(
      "topics describe life",
      /^Topic life \(id \S+\) has 3 partitions .*\n {2}cleanup.policy=compact,delete\nPARTITION {2}LEADER {2}REPLICAS {2}IN-SYNC\n0 {10}1 {7}1 {9}1\n1 .*\n2 .*\n$/,
    );
    assert.deepEqual(
      (await json("topics list")).filter(({ topic }) => /life|unborn/.test(topic)),
      [{ topic: "life", partitions: 3, replicationFactor: 1 }],
    );
    await fails(attempt("topics delete life"), /^Nothing was changed: there is no terminal .* --yes/);
    assert.equal(
      await run("topics delete life unborn --if-exists --yes"),
      "Deleted topic life.\nThere is no topic unborn.\n",
    );
    await until(async () =>
      /"life" does not exist; rivulet topics list/.test((await attempt("consume life --exit-at-end")).stderr)
    );
  });

  test("settings of a topic and of the brokers are changed and shown", async () => {
    await run("topics create tuned");
    await run("configs alter --topic tuned --add-config cleanup.policy=[compact,delete],retention.ms=90000000");
    await shows(
      "configs describe --entity-type topics --entity-name tuned",
      /^NAME {12}SOURCE {2}VALUE\ncleanup.policy {2}topic {3}compact,delete\nretention.ms {4}topic {3}90000000\n$/,
    );
    await run("configs alter --topic tuned --delete-config cleanup.policy,retention.ms");
    await run("configs alter --broker-defaults --add-config log.retention.ms=900000000");
    await shows("configs describe --topic tuned --all", /^retention.ms +cluster +900000000$/m);
    await run("configs alter --broker 1 --add-config log.retention.ms=800000000");
    await shows("configs describe --broker 1", /^log.retention.ms +broker +800000000$/m);
    await fails(
      attempt("configs alter --topic tuned --add-config colour=red"),
      /^Cannot alter topic tuned: .*colour.*; /,
    );
    assert.equal(
      await run("topics alter tuned --delete-config retention.m"),
      "There was no retention.m to reset for topic tuned.\n",
    );
    assert.equal(
      await run("configs alter --broker 1 --delete-config log.retention.ms"),
      "Reset log.retention.ms for broker 1.\n",
    );
    await fails(attempt("configs describe --topic absent"), /^Cannot describe topic absent: .*; rivulet topics list/);
  });

  test("keys, headers and tombstones arrive, with every codec and every acks", async () => {
    const ways = [["none", "all"], ["gzip", "-1"], ["snappy", "1"], ["lz4", "1"], ["zstd", "all"]];
    for (const [codec, acks] of ways) {
      const flags = `--compression-codec ${codec} --request-required-acks ${acks} --key-separator = --null-marker -`;
      assert.deepEqual(
        await json(`produce --topic mixed ${flags} --header way=${codec}`, `${codec}=a=é\n-=\n${codec}=-\n`),
        { topic: "mixed", records: 3 },
      );
    }
    await run("produce mixed --producer-property acks=0 --property parse.key=true", "last\tword\n");
    assert.equal(
      await run("consume mixed --from-beginning --max-messages 16 --print headers,key,value --key-separator |"),
      ways.map(([codec]) => `way:${codec}|${codec}|a=é\nway:${codec}|null|\nway:${codec}|${codec}|null\n`).join("") +
        "|last|word\n",
    );
  });

  test("reading starts at an offset, before the end, or at a time", async () => {
    await run("topics create timed --config retention.ms=-1");
    const timeOf = (day) => Date.UTC(2020, 0, day);
    const days = [1, 2, 3, 4].map((day) => JSON.stringify({ value: `day ${day}`, timestamp: timeOf(day) }));
    await run("produce timed --from-json", days.join("\n"));
    const from = (start) => run(`consume timed --exit-at-end ${start}`);
    assert.equal(await from("--partition 0 --offset 1 --max-messages 2"), "day 2\nday 3\n");
    assert.equal(await from("--offset -1 --property print.offset=true"), "3\tday 4\n");
    assert.equal(await from("--time 2020-01-02T12:00Z"), "day 3\nday 4\n");
    assert.equal(await from("--time 1h"), "");
    assert.equal(await run("consume timed --timeout-ms 1"), "");
    await fails(attempt("consume timed --offset 5"), /^--offset: Cannot start at 5: timed-0 ends at 4/);
    await fails(attempt("consume timed --partition 1"), /has no partition 1; its last is 0/);
    assert.equal(await run("topics offsets timed"), "TOPIC  PARTITION  START  END\ntimed  0          0      4\n");
    assert.deepEqual(await json(`topics offsets timed --time ${timeOf(2)}`), [{
      topic: "timed",
      partition: 0,
      offset: 1,
    }]);
  });

  test("batches shrink to the topic's limit, and a record over it stops the rest", async () => {
    await run("topics create narrow --config max.message.bytes=1000");
    await fails(
      attempt("produce narrow", `${numberLines(0, 500)}${"x".repeat(2000)}\nafter\n`),
      /^Cannot produce to "narrow": A record of \d+ bytes .*max.message.bytes.* \(500 records acknowledged\)/,
    );
    assert.equal((await records("narrow")).map(({ value }) => `${value}\n`).join(""), numberLines(0, 500));
  });

  test("a group goes on where it stopped, and is shown, rewound and deleted", async () => {
    await run("produce work", numberLines(0, 10));
    assert.equal(await run("consume work --group crew --from-beginning --max-messages 3"), numberLines(0, 3));
    assert.equal(await run("consume work --consumer-property group.id=crew --max-messages 1"), numberLines(3, 4));
    assert.equal(
      await run("groups describe --group crew"),
      "Group crew is Empty, with 0 members and a lag of 6.\n" +
        "TOPIC  PARTITION  COMMITTED  END  LAG  CLIENT-ID  HOST\nwork   0          4          10   6    -          -\n",
    );
    await fails(attempt("groups reset-offsets crew --all-topics --to-earliest"), /^Nothing was changed/);
    const moved = (previous, offset) => [{ topic: "work", partition: 0, previous, offset }];
    assert.deepEqual(await json("groups reset-offsets crew --topic work --to-offset 99 --dry-run"), moved(4, 10));
    assert.deepEqual(await json("groups reset-offsets crew --topic work:0 --shift-by -2 --execute"), moved(4, 2));

    assert.deepEqual(await json("groups reset-offsets crew --topic work --by-duration PT1H --dry-run"), moved(2, 0));

    await using member = start("consume work --group crew");
    await member.until("the rest", () => member.stdout === numberLines(2, 10));
    assert.match(await run("groups describe crew --members"), /^rivulet-cli\S+ +rivulet-cli +\S*127.0.0.1 +work-0$/m);
    await fails(attempt("groups delete crew --yes"), /has 1 member; stop its consumers first/);
    await fails(attempt("groups reset-offsets crew --all-topics --to-latest --yes"), /has 1 member/);
    await fails(attempt("groups delete-offsets crew --topic work --yes"), /subscribed to topic; stop its consumers/);
    member.signal("SIGINT");
    assert.equal((await member.succeed()).stderr, "");
    assert.deepEqual(
      (await json("groups list")).find(({ group }) => group === "crew"),
      { group: "crew", state: "Empty", protocol: "classic", members: 0, lag: 0 },
    );
    assert.match(await run("groups list --names"), /^crew$/m);
    await run("produce chores", "a\n");
    await run("consume chores --group crew --from-beginning --exit-at-end");
    await fails(attempt("groups delete-offsets crew --topic work"), /^Nothing was changed/);
    assert.deepEqual(await json("groups delete-offsets crew --topic work --yes"), [{
      topic: "work",
      partition: 0,
      offset: 10,
    }]);
    assert.deepEqual((await json("groups describe crew"))[0].offsets.map(({ topic }) => topic), ["chores"]);
    assert.equal(await run("groups delete crew --yes"), "Deleted group crew.\n");
    await fails(attempt("groups describe crew"), /"crew" does not exist; rivulet groups list/);
  });

  test("perf writes and reads the records that it reports", async () => {
    const result = async (line) => JSON.parse((await attempt(`perf ${line} --json`)).stdout); // Progress may be shown.
    const written = await result("produce --topic speed --num-records 3000 --record-size 50 --throughput -1");
    const read = await result("consume --topic speed");
    for (const { records, bytes, recordsPerSecond, latencyMs: { p50, p99, max } } of [written, read]) {
      assert.deepEqual([records, bytes], [3000, 150_000]);
      assert(recordsPerSecond > 0 && 0 < p50 && p50 <= p99 && p99 <= max);
    }
    assert.equal((await json("topics offsets speed"))[0].end, 3000);
    const { code, stdout, stderr } = await attempt("perf consume speed --messages 3001 --timeout-ms 1000");
    assert.match(stdout, /^3,000 records \(150.0 kB\) in .* records\/s, .*\nLATENCY +P50 +P95 +P99 +P999 +MAX\nms /);
    assert.match(stderr, /^Found only 3000 records/m);
    assert.equal(code, 1);
  });
}
