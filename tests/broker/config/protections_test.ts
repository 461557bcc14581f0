import assert from "node:assert/strict";
import { load, refusal } from "./support.ts";

const CLUSTER = "cluster=shop\ncluster.secret=the secret of this shop\n";

Deno.test("a key is refused where ignoring it would leave data less protected", async () => {
  for (
    const [text, expected] of [
      ["listener.name.lan.principal.builder.class=a.B", /Cannot honour/],
      ["security.providers=org.example.Fips", /cryptography/],
      ["confluent.security.event.logger.enable=true", /no audit log/],
      ["confluent.value.schema.validation=true", /schema validation/],
      ["admin.password=${file:/etc/secrets:admin}", /providers are not run.*RIVULET_ADMIN_PASSWORD_FILE/],
      [`${CLUSTER}offsets.topic.replication.factor=5`, /at most 3 replicas/],
      [`${CLUSTER}transaction.state.log.replication.factor=4`, /at most 3 replicas/],
      [`${CLUSTER}transaction.state.log.min.isr=3`, /follow min.insync.replicas/],
    ]
  ) assert.match(await refusal(text), expected);
});

Deno.test("values that ask for no more than Rivulet does are only named", async () => {
  for (
    const text of [
      "confluent.security.event.logger.enable=false",
      `${CLUSTER}offsets.topic.replication.factor=3\ntransaction.state.log.min.isr=2`,
      `${CLUSTER}min.insync.replicas=3\ntransaction.state.log.min.isr=3`,
    ]
  ) assert.match((await load(text)).notices.join(), /does not need/);
});
