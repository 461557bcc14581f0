import assert from "node:assert/strict";
import { commandsAt, fails, sharedRealBroker } from "./support.ts";

const { run, json, attempt } = commandsAt(sharedRealBroker());

Deno.test("rivulet groups places, lists, moves and deletes a share group", async () => {
  await run("produce --topic jobs", "a\nb\nc\n");
  await run("groups reset-offsets workers --share --topic jobs --to-earliest --yes");
  await run("groups reset-offsets workers --all-topics --shift-by 1 --yes");
  assert.deepEqual(await json("groups list"), [{
    group: "workers",
    state: "Empty",
    protocol: "share",
    members: 0,
    lag: 2,
  }]);
  await fails(attempt("consume jobs --group workers"), /another --group, as this is a share group/);
  await fails(attempt("groups delete-offsets workers --topic jobs:0 --yes"), /only forget whole topics/);
  assert.match(await run("groups delete-offsets workers --topic jobs --yes"), /Deleted 1 offset/);
  assert.deepEqual((await json("groups describe workers"))[0].offsets, []);
  await run("groups delete workers --yes");
  await run("groups reset-offsets workers --topic jobs --to-earliest --yes");
  await fails(attempt("groups reset-offsets workers --share --topic jobs --to-latest --yes"), /is not a share group/);
});

Deno.test("a refused group config comes with a remedy that works", async () => {
  const refuses = (config, message) => fails(attempt(`configs alter --group tuned --add-config ${config}`), message);
  await refuses("share.delivery.count.limit=20", /give 10 or less, or raise the broker's/);
  await refuses("share.delivery.count.limit=26", /give 10 or less;/);
  await refuses("share.delivery.count.limit=1", /give 2 or more;/);
  await refuses("auto.offset.reset=earliest", /did you mean share.auto.offset.reset\?/);
});
