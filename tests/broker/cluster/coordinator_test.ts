import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { Site } from "../../sim/cluster/site.ts";
import { GroupClient } from "../groups/wire.ts";

const clientOf = (box, options?) => new GroupClient({ process: box.process, connect: () => box.connect() }, options);

Deno.test("a deposed coordinator neither serves its old offsets nor accepts a repeat of its last commit", async () => {
  using site = await Site.form(3, { seed: 1, settings: { "offsets.topic.num.partitions": 1 } });
  await site.createTopic("orders", { partitions: 2 });
  await clientOf(site.controller).call(findCoordinatorApi, { key: "billing" }, 0);
  await site.untilHealthy();
  const old = site.leader("__consumer_offsets");
  const stale = clientOf(old);
  assert.equal(await stale.commit(1), ErrorCode.None);
  assert.equal(await stale.commit(1), ErrorCode.None);
  assert.deepEqual(await stale.offsets(), { "orders-0": 1 });

  site.lan.isolate(old.machine, site.boxes.map(({ machine }) => machine));
  const successor = await site.world.until(
    "a new coordinator",
    () => site.boxes.find((box) => box !== old && box.partition("__consumer_offsets").isLeader),
  );
  assert.equal(await clientOf(successor).commit(2), ErrorCode.None);
  assert.equal(await clientOf(successor, { groupId: "audit" }).commit(2), ErrorCode.None);

  assert.deepEqual({
    fetch: (await stale.fetch(null)).errorCode,
    commit: await stale.commit(1),
    deleteOffset: await stale.deleteOffset("orders", 1),
    deleteGroup: await clientOf(old, { groupId: "audit" }).deleteGroup(),
  }, {
    fetch: ErrorCode.NotCoordinator,
    commit: ErrorCode.NotCoordinator,
    deleteOffset: ErrorCode.NotCoordinator,
    deleteGroup: ErrorCode.NotCoordinator,
  });
  assert.deepEqual(await clientOf(successor).offsets(), { "orders-0": 2 });
});
