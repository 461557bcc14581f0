import assert from "node:assert/strict";
import { RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { fails, succeeds } from "./support.ts";

const check = (line, env = {}) => tryRun([...RIVULET_FROM_SOURCE, "serve", "--check", ...line.split(" ")], { env });

Deno.test("serve --check makes nothing, and passes beside the broker that has its port and directory", async () => {
  using directory = temporaryDirectory();
  assert.equal(await succeeds(check(`--data-dir ${directory.path}/new`)), "The configuration is fine.\n");
  assert.deepEqual([...Deno.readDirSync(directory.path)], []);
  await using broker = await realBroker();
  await succeeds(check(`--data-dir ${broker.dataDir} --port ${broker.bootstrapServers.split(":")[1]}`));
});

Deno.test("serve --check finds what would stop a start", async () => {
  using directory = temporaryDirectory();
  const file = `${directory.path}/meta.properties`;
  await Deno.writeTextFile(file, "version=1", { mode: 0o600 });
  using kafkas = temporaryDirectory();
  await Deno.copyFile(file, `${kafkas.path}/meta.properties`);
  const uplink = "--set uplink.bootstrap.servers=127.0.0.1:1 --set uplink.topics=a --set uplink.security.protocol=SSL";
  const fresh = `--data-dir ${directory.path}/new`;
  await fails(check(`${fresh} --set num.partitions=none`), /num.partitions/);
  await fails(check(fresh, { RIVULET_ADMIN_PASSWORD_FILE: `${file}.gone` }), /Cannot read the secret/);
  await fails(check(`${fresh} --set ssl.keystore.location=${file}`), /Cannot set up TLS/);
  await fails(check(`${fresh} ${uplink} --set uplink.ssl.truststore.location=${file}`), /is not PEM/);
  await fails(check(`${fresh} --host 192.0.2.77 --allow-anonymous`), /no such address/);
  await fails(check(`--data-dir ${directory.path}`), /Apache Kafka's data/);
  await fails(check(`--set log.dirs=${file}.d,${kafkas.path}`), /Apache Kafka's data/);
  await fails(check(`--data-dir ${file}/data`), /is a file/);
  using halfRestored = temporaryDirectory();
  await Deno.writeTextFile(`${halfRestored.path}/rivulet-restore-unfinished`, "");
  await fails(check(`--data-dir ${halfRestored.path}`), /a restore to it did not finish/);
});
