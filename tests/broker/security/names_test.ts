import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { denoHost } from "../../../host/deno/mod.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { joinGroupApi } from "../../../protocol/messages/join_group.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../../scripts/harness/brokers.ts";
import { until } from "../../chaos/until.ts";
import { Client } from "../../support/client.ts";
import { silentLogger, temporaryDirectory } from "../../support/real.ts";

Deno.test("names become neither paths nor log lines, and all that the broker makes is private to its user", async () => {
  using root = temporaryDirectory();
  await using broker = await startRivulet({
    command: ["sh", "-c", 'umask 0 && exec "$@"', "sh", ...RIVULET_FROM_SOURCE],
    dataDir: join(root.path, "a/b/data"),
    properties: { "log.level": "debug" },
  });
  const address = { host: "127.0.0.1", port: Number(broker.bootstrapServers.split(":")[1]) };
  const names = ["..", "../../forged", join(root.path, "forged"), "a\0forged", "a\nforged", "a\r\x1b[2K\u2028forged"];
  for (const name of names) {
    using client = await Client.connect(denoHost(silentLogger), address, name);
    assert.equal((await client.tryCreateTopic(name)).errorCode, ErrorCode.InvalidTopicException);
    const { topics } = await client.call(metadataApi, { topics: [{ name }], allowAutoTopicCreation: true });
    assert.equal(topics[0].errorCode, ErrorCode.InvalidTopicException);
    const posted = await fetch(`${broker.httpUrl}/topics/${encodeURIComponent(name)}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: '{"records":[{"value":1}]}',
    });
    assert(posted.status >= 400 && posted.status < 500, await posted.text());

    const succeeds = (api, request, version) =>
      until(api.name, async () => (await client.call(api, request, version)).errorCode === ErrorCode.None);
    for (const keyType of [0, 1]) await succeeds(findCoordinatorApi, { key: name, keyType }, 2);
    await succeeds(initProducerIdApi, { transactionalId: name, transactionTimeoutMs: 1000 }, 2);
    await succeeds(
      joinGroupApi,
      { groupId: name, sessionTimeoutMs: 10_000, protocolType: name, protocols: [{ name }] },
      3,
    );
    await client.produce("orders", ["a"]);
  }
  const { stderr } = await broker.stop();

  assert.match(stderr, /forged/);
  for (const line of stderr.trimEnd().split("\n")) assert.match(line, /^\d{4}-\S+Z [A-Z]+ [^\p{Cc}\p{Zl}]+$/u);
  const paths = readdirSync(root.path, { recursive: true });
  assert.deepEqual(paths.filter((path) => !path.startsWith("a/b/data") || /forged/.test(path)), ["a", "a/b"]);
  assert(paths.some((path) => path.endsWith(".log")));
  assert.deepEqual(paths.filter((path) => statSync(join(root.path, path)).mode & 0o077), []);
});
