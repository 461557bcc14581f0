import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { startRivulet, startRivuletCluster } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { commandsAt, fails, numberLines, until } from "./support.ts";

Deno.test("partitions are moved, evened out and given back to their leaders", async (t) => {
  await using cluster = await startRivuletCluster({ properties: { "auto.leader.rebalance.enable": false } });
  const { attempt, run, json, start, records } = commandsAt(cluster);
  const partitionsOf = async (topic) => (await json(`topics describe ${topic}`))[0].partitions;
  /** A move that takes a while shows progress on standard error. */
  const move = async (line) => {
    await using process = start(`cluster ${line}`);
    return (await process.succeed()).stdout;
  };
  await run("topics create lopsided --replica-assignment 1:2,1:2,1:2");
  await run("produce lopsided --partition 0", numberLines(0, 100));

  await t.step("rebalance", async () => {
    const planned = await json("cluster rebalance --dry-run");
    assert.equal(planned.filter(({ to }) => to.includes(3)).length, 2);
    assert.deepEqual((await partitionsOf("lopsided")).map(({ replicas }) => replicas.join()), ["1,2", "1,2", "1,2"]);
    assert.match(await move("rebalance"), /^TOPIC +PARTITION +FROM +TO\n[^]*\nMoved \d partitions\.\n$/);
    await until(async () => (await partitionsOf("lopsided")).map(({ leader }) => leader).sort().join() === "1,2,3");
    assert.match(await run("cluster rebalance"), /nothing has to move/);
  });

  await t.step("reassign", async () => {
    await fails(attempt("cluster reassign lopsided --replicas 3"), /^Nothing was changed/);
    await fails(attempt("cluster reassign lopsided --partition 0 --replicas 1,9"), /lopsided-0: .*no broker 9/);
    using directory = temporaryDirectory();
    const plan = join(directory.path, "plan.json");
    await Deno.writeTextFile(plan, '{"partitions":[{"topic":"lopsided","partition":0}]}');
    await fails(
      attempt(`cluster reassign --reassignment-json-file ${plan}`),
      /partitions.0.replicas: .*a plan looks like/,
    );
    await Deno.writeTextFile(
      plan,
      '{"version":1,"partitions":[{"topic":"lopsided","partition":0,"replicas":[3,2,1]}]}',
    );
    await move(`reassign --reassignment-json-file ${plan} --throttle 1000000`);
    assert.deepEqual(await json("configs describe --topic lopsided"), []);
    await until(async () => (await partitionsOf("lopsided"))[0].leader === 3);
    assert.equal((await records("lopsided")).length, 100);
  });

  await t.step("with a node down", async () => {
    await run("topics create small --replica-assignment 1");
    await run("topics create lonely --replica-assignment 3");
    await cluster.nodes[2].stop();
    await until(async () => /lopsided/.test(await run("topics describe --under-replicated-partitions")));
    await fails(attempt("cluster rebalance"), /^Cannot rebalance while node 3 is down/);
    await fails(attempt("cluster elect-leaders lopsided --partition 0"), /lopsided-0: The first replica is down/);
    await until(async () => /^Topic lonely /.test(await run("topics describe --unavailable-partitions")));
    assert.deepEqual(await json("topics offsets lonely"), [{ topic: "lonely", partition: 0, start: null, end: null }]);
    await fails(attempt("cluster elect-leaders --election-type unclean"), /^Nothing was changed/);
    await fails(attempt("cluster elect-leaders --election-type unclean --yes"), /lonely-0: No replica is able to lead/);

    await using stuck = start("cluster reassign small --replicas 3 --throttle 5000");
    await stuck.until("its progress", () => /^0 of 1 partition moved; waiting for node 3/.test(stuck.stderr));
    assert.deepEqual(await json("cluster reassign --list"), [{ topic: "small", partition: 0, from: [1], to: [3] }]);
    assert.doesNotMatch(await run("cluster reassign --verify"), /Removed/);
    assert.deepEqual((await json("configs describe --topic small")).map(({ value }) => value), ["0:3", "0:1"]);
    assert.match(await run("cluster reassign small --cancel"), /Cancelled 1 move/);
    assert.deepEqual(await json("configs describe --broker-defaults"), []);

    await cluster.nodes[2].restart();
    await until(async () => /no such partitions/.test(await run("topics describe --under-replicated-partitions")));
    assert.deepEqual(
      await json("cluster elect-leaders lopsided --partition 0"),
      [{ topic: "lopsided", partition: 0, elected: true }],
    );
    const { code, stderr } = await stuck.wait();
    assert.match(stderr, /^Cannot move small-0 to 3: the move was cancelled or replaced/m);
    assert.equal(code, 1);
  });
});

Deno.test("the paths in a plan move a replica between a node's disks", async () => {
  using directory = temporaryDirectory();
  const [a, b, plan] = ["a", "b", "plan.json"].map((name) => join(directory.path, name));
  await using broker = await startRivulet({ properties: { "log.dirs": `${a},${b}` } });
  const { attempt, run, start, records } = commandsAt(broker);
  const planFor = (...log_dirs) => {
    const partitions = [{ topic: "orders", partition: 0, replicas: [1], log_dirs }];
    Deno.writeTextFileSync(plan, JSON.stringify({ partitions }));
    return `cluster reassign --reassignment-json-file ${plan}`;
  };
  await run("produce orders", numberLines(0, 10));
  const [from, to] = existsSync(join(a, "orders-0")) ? [a, b] : [b, a];
  await fails(attempt(planFor("/nowhere")), /^Cannot move orders-0 to \/nowhere on node 1: .*give "any" or one of \//);
  await fails(attempt(planFor("b")), /expected "any" or an absolute path/);
  await fails(attempt(planFor(a, b)), /one for each replica/);
  assert.match(await run(planFor(from)), /there already/);
  await using moving = start(planFor(`${to}/`));
  assert.match((await moving.succeed()).stdout, /LOG-DIRS\n[^]*Moved 1 partition/);
  assert(existsSync(join(to, "orders-0")));
  assert.equal((await records("orders")).length, 10);
});
