/** Plays every story to one broker, once for each version of the story's API. */
import assert from "node:assert/strict";
import { Serial } from "../../../host/async.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { logIn, setPassword } from "../../support/sasl.ts";
import { eventually } from "../broker.ts";
import { APIS, versionsOf } from "./apis.ts";
import { Line } from "./line.ts";
import { Stage } from "./stage.ts";

const LANE_COUNT = 6;
const TOPIC_RESOURCE = 2;

/** Plays one story at a time, beside other lanes. */
class Lane {
  #count = 1e9;

  constructor(public broker, private topic) {
    const mechanism = "SCRAM-SHA-256";
    this.line = new Line(broker.port, broker.oldest);
    this.stranger = new Line(
      broker.loginPort,
      broker.oldest,
      (client) => logIn(client, "stranger", "pw", { mechanism }),
    );
  }

  async open() {
    await this.line.call("CreateTopics", { topics: [{ name: this.topic, numPartitions: 1, replicationFactor: 1 }] });
    await this.line.call("FindCoordinator", { keyType: 0, coordinatorKeys: ["any"] });
    await this.line.call("FindCoordinator", { keyType: 1, coordinatorKeys: ["any"] });
    await eventually(async () => {
      const { groups } = await this.line.call("DescribeGroups", { groups: ["any"] });
      const { transactionStates } = await this.line.call("DescribeTransactions", { transactionalIds: ["any"] });
      assert.equal(groups[0].errorCode, ErrorCode.GroupIdNotFound);
      assert.equal(transactionStates[0].errorCode, ErrorCode.TransactionalIdNotFound);
      assert.equal((await this.line.call("InitProducerId", { transactionalId: null })).errorCode, ErrorCode.None);
    });
    await this.settle();
  }

  /**
   * Waits until every earlier change of metadata has taken full effect. Kafka's broker publishes changes in order, and
   * shows each before it acts on it. So one later change may share a round with them, but a second comes after it.
   */
  async settle() {
    const resource = { resourceType: TOPIC_RESOURCE, resourceName: this.topic };
    for (const value of [`${++this.#count}`, `${++this.#count}`]) {
      const configs = [{ name: "retention.ms", value }];
      await this.line.call("IncrementalAlterConfigs", { resources: [{ ...resource, configs }] });
      await eventually(async () => {
        const resources = [{ ...resource, configurationKeys: ["retention.ms"] }];
        assert.equal((await this.line.call("DescribeConfigs", { resources })).results[0].configs[0]?.value, value);
      });
    }
  }

  [Symbol.dispose]() {
    this.line[Symbol.dispose]();
    this.stranger[Symbol.dispose]();
  }
}

/** `stories` has a function for each API. Returns `{ api, version, cases }` for each of their versions, in order. */
export async function play({ port, loginPort }, stories) {
  using parts = new DisposableStack();
  const line = parts.use(new Line(port));
  const { apiKeys } = await line.call("ApiVersions", {}, 0);
  const oldest = new Map(apiKeys.map(({ apiKey, minVersion }) => [apiKey, minVersion]));
  const broker = { port, loginPort, oldest, verifications: new Serial() };
  assert.equal((await setPassword(await line.client(), "stranger", "pw", ["SCRAM-SHA-256"])).errorCode, ErrorCode.None);

  const runs = Object.keys(stories).flatMap((api) => versionsOf(APIS[api]).map((version) => ({ api, version })));
  const waiting = runs.values();
  const lanes = Array.from({ length: LANE_COUNT }, (_, at) => parts.use(new Lane(broker, `lane-${at}`)));
  await Promise.all(lanes.map(async (lane) => {
    await lane.open();
    for (const run of waiting) {
      using stage = new Stage(lane, run.api, run.version, `${run.api}-${run.version}-`);
      run.cases = stage.cases;
      await stories[run.api](stage).catch((error) => run.failure = error);
    }
  }));
  return runs;
}
