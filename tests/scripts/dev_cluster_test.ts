import assert from "node:assert/strict";
import { Process } from "../../scripts/harness/processes.ts";
import { produce, untilStatus } from "../cli/support.ts";
import { DevCluster, freeClusterPorts } from "../support/dev_cluster.ts";
import { temporaryDirectory } from "../support/real.ts";

Deno.test("the dev cluster outlives a node, says how to bring it back, and stops on a signal", async () => {
  using directory = temporaryDirectory();
  const ports = freeClusterPorts();
  await using dev = new DevCluster(`${directory.path}/it's here`, ports);
  const [first, second, third] = await dev.ready();
  assert(dev.stdout.includes(`bootstrap.servers=${ports.map(({ port }) => `127.0.0.1:${port}`).join()}\n`));
  for (const id of [1, 2, 3]) assert.match(dev.stdout, new RegExp(`^\\[node ${id}\\] .* Broker ${id} is ready`, "m"));
  await produce(first, "orders", "before");

  Deno.kill(first.pid, "SIGKILL");
  const [, secret, command] = await dev.until(
    "the advice",
    () => /Node 1 has ended \(SIGKILL\).*\n +(RIVULET_CLUSTER_SECRET=\$\(.*\)) (.*)\n/.exec(dev.stdout),
  );
  await untilStatus(second, ({ partitions: [orders] }) => orders?.state === "under-replicated");
  await produce(second, "orders", "after");
  {
    await using restarted = new Process(["sh", "-c", `export ${secret.replace("$(", '"$(')}"; exec ${command}`]);
    await restarted.until("its ready line", () => restarted.stderr.includes("Broker 1 is ready"));
    await untilStatus(third, ({ problems }) => problems.length === 0);
  }

  dev.signal("SIGINT");
  await dev.succeed();
  for (const { id, pid } of [second, third]) {
    assert.match(dev.stdout, new RegExp(`^\\[node ${id}\\] .* Stopped$`, "m"));
    assert.throws(() => Deno.kill(pid, 0), Deno.errors.NotFound);
  }

  await using again = new DevCluster(dev.root, ports);
  assert.equal((await untilStatus((await again.ready())[0], () => true)).partitionCount, 1);
  again.signal("SIGTERM");
  await again.succeed();
});

Deno.test("the dev cluster stops if one of its ports is taken", async () => {
  using directory = temporaryDirectory();
  const ports = freeClusterPorts();
  using _squatter = Deno.listen({ hostname: "127.0.0.1", port: ports[1].port });
  await using dev = new DevCluster(directory.path, ports);
  const { code, stdout, stderr } = await dev.wait();
  assert.equal(code, 1);
  assert.match(stdout, /^\[node 2\] Cannot listen .* another process is using that port/m);
  assert.match(stderr, /^Cannot run the cluster: node 2 did not start.*\n$/);
});
