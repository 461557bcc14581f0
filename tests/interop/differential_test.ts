/** Sends the same requests to Apache Kafka and to Rivulet, and compares the replies. */
import assert from "node:assert/strict";
import { APIS, versionsOf } from "./differential/apis.ts";
import * as stories from "./differential/cases/mod.ts";
import { KNOWN } from "./differential/known.ts";
import { kafkaSide, rivuletSide } from "./differential/pair.ts";
import { play } from "./differential/play.ts";
import { differences, normalizer } from "./differential/replies.ts";
import { differencesOf, failuresOf, refusedGoodCases } from "./differential/verdict.ts";
import { interopTest } from "./toolchains.ts";

async function playTo(start) {
  await using broker = await start();
  return { runs: await play(broker, stories), output: broker.output() };
}

interopTest("Rivulet answers as Apache Kafka does", ["java", "mvn"], async (t) => {
  // Both must have stopped their brokers before either's failure ends the test.
  const plays = [playTo(kafkaSide), playTo(rivuletSide)];
  await Promise.allSettled(plays);
  const [kafka, rivulet] = await Promise.all(plays);
  const found = new Set(differencesOf(kafka.runs, rivulet.runs));
  const known = new Set(Object.values(KNOWN).flatMap((lines) => lines.trim().split(/\n\s*/)));

  await t.step("every story runs to its end", () => {
    assert.deepEqual({ kafka: failuresOf(kafka.runs), rivulet: failuresOf(rivulet.runs) }, { kafka: [], rivulet: [] });
    assert.equal(rivulet.output.match(/^\S+ (ERROR|FATAL).*/gm), null);
  });
  await t.step("every advertised version has cases, and every API both good and mistaken ones", () => {
    for (const api of Object.values(APIS)) {
      const runs = kafka.runs.filter((run) => run.api === api.name && run.cases.size > 0);
      assert.deepEqual(runs.map(({ version }) => version), versionsOf(api), `${api.name} lacks cases`);
      const kinds = new Set(runs.flatMap(({ cases }) => Array.from(cases.values(), ({ isGood }) => isGood)));
      assert.equal(kinds.size, 2, `${api.name} has only one kind of case`);
    }
  });
  await t.step("Kafka grants the good requests", () => assert.deepEqual(refusedGoodCases(kafka.runs), []));
  await t.step("every difference is a known one", () => assert.deepEqual([...found.difference(known)], []));
  await t.step("every known difference still occurs", () => assert.deepEqual([...known.difference(found)], []));
});

Deno.test("every known difference has its reason in the manual", async () => {
  const page = await Deno.readTextFile(new URL("../../docs/compatibility.md", import.meta.url));
  const section = page.split(/^## /m).find((section) => section.startsWith("Differences"));
  const explained = Array.from(section.matchAll(/^\| (\S.*?) +\| \S.*\| \S.*\|$/gm), ([, subject]) => subject);
  assert.deepEqual(Object.keys(KNOWN).filter((subject) => !explained.includes(subject)), []);
});

Deno.test("the comparison passes over ids, times, wording and order, and nothing else", () => {
  const compare = (kafka, rivulet) => differences(normalizer("own-")(kafka), normalizer("own-")(rivulet));
  const [a, b] = [{ name: "a", errorCode: 0 }, { name: "b", errorCode: 3 }];
  const reply = { topics: [a, b], leader: "x", memberId: "x", timestamp: 2e12, errorMessage: "no" };
  const alike = { topics: [b, a], leader: "y", memberId: "y", timestamp: 3e12, errorMessage: null };
  assert.deepEqual(compare(reply, alike), []);
  for (
    const [change, difference] of [
      [{ memberId: "z" }, "memberId: id1 / id2"],
      [{ memberId: "" }, 'memberId: id1 / ""'],
      [{ timestamp: -1 }, "timestamp: a time / -1"],
      [{ topics: [b] }, "topics[a]: present / absent"],
      [{ topics: [a, b, a] }, "topics[a']: absent / present"],
      [{ topics: [a, { ...b, errorCode: 0 }] }, "topics[b].errorCode: UnknownTopicOrPartition / None"],
    ]
  ) assert.deepEqual(compare(reply, { ...alike, ...change }), [difference]);
});
