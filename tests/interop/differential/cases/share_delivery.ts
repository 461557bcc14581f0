import { Verdict } from "../../../../broker/access/share/in_flight.ts";
import { eventually } from "../../broker.ts";
import { configList, newTopic, UNKNOWN_ID, write } from "../props.ts";

const { Gap, Accept, Release, Reject, Renew } = Verdict;
const GROUP_RESOURCE = 32;
const LIMITS = { maxWaitMs: 100, minBytes: 1, maxRecords: 500, batchSize: 500 };
const NO_LIMITS = { maxWaitMs: 0, minBytes: 0, maxRecords: 0, maxBytes: 0 };

function topicsFor({ topicId }, acknowledgements = [], partitionIndex = 0) {
  const acknowledgementBatches = acknowledgements
    .map(([firstOffset, lastOffset, ...acknowledgeTypes]) => ({ firstOffset, lastOffset, acknowledgeTypes }));
  return [{ topicId, partitions: [{ partitionIndex, acknowledgementBatches }] }];
}

/** Each offset with its delivery count, since a broker may group them as it likes. */
function deliveriesIn({ errorCode, responses }) {
  const deliveries = responses[0]?.partitions[0].acquiredRecords.flatMap(({ firstOffset, lastOffset, deliveryCount }) =>
    Array.from({ length: lastOffset - firstOffset + 1 }, (_, i) => `${firstOffset + i}:${deliveryCount}`)
  );
  return { errorCode, deliveries };
}

/** A group that holds offset 0 of a topic. `next` makes its member's next request, and `other` another member's first. */
async function sharing(t) {
  const [groupId, topic] = [t.name("group"), await newTopic(t, "topic", 1)];
  const configs = configList({ "share.auto.offset.reset": "earliest" });
  await t.must("IncrementalAlterConfigs", {
    resources: [{ resourceType: GROUP_RESOURCE, resourceName: groupId, configs }],
  });
  const join = { groupId, memberId: "first", memberEpoch: 0, subscribedTopicNames: [topic.name] };
  await t.until("ShareGroupHeartbeat", join, ({ assignment }) => assignment?.topicPartitions.length > 0);
  await write(t, topic, ["first"]);
  const line = t.connect();
  let epoch = 0;
  const request = (acknowledgements, rest) => ({
    groupId,
    ...LIMITS,
    topics: topicsFor(topic, acknowledgements),
    ...rest,
  });
  const next = (acknowledgements?, rest?) =>
    request(acknowledgements, { memberId: "first", shareSessionEpoch: epoch++, ...rest });
  const other = (memberId, rest?) => request([], { memberId, shareSessionEpoch: 0, ...rest });
  await eventually(async () => {
    const { responses } = await line.call("ShareFetch", next());
    if (!responses[0]?.partitions[0].acquiredRecords.length) throw new Error("The first record has not come");
  });
  return { topic, next, other, on: { line } };
}

export async function ShareFetch(t) {
  const { topic, next, other, on } = await sharing(t);
  await t.good("nothing available", other("idle"));
  await write(t, topic, ["a", "b", "c"]);
  await write(t, topic, ["d", "e"]);
  await t.good("a whole batch", next([[0, 0, Accept]], { maxRecords: 2 }), on);
  await t.good("the next batch", next(), on);
  await t.good("a release", next([[1, 3, Accept, Release, Reject]], { maxRecords: 0 }), on);
  await t.good("a second delivery", next([], { maxWaitMs: 10_000 }), on);
  await t.odd("a record that is finished", next([[3, 3, Accept]]), on);
  if (t.version >= 2) {
    await t.good("a renewal", next([[2, 2, Renew]], { isRenewAck: true, ...NO_LIMITS }), on);
    await write(t, topic, ["f", "g", "h"]);
    await t.good("a limit of records", next([], { shareAcquireMode: 1, maxRecords: 2 }), on);
    await t.good("the rest of that batch", next([], { shareAcquireMode: 1 }), on);
    await t.odd("a renewal that fetches", other("renewing", { isRenewAck: true }));
  }
  await t.good("forgetting", next([], { topics: [], forgottenTopicsData: [{ ...topic, partitions: [0] }] }), on);
  await t.good("naming it again", next(), on);
  await t.good("closing", next([[2, 2, Accept]], { shareSessionEpoch: -1 }), on);
  await t.good("what a closed session held", other("heir", { maxWaitMs: 10_000 }), { view: deliveriesIn });
  await t.odd("a wrong epoch", other("heir", { shareSessionEpoch: 7 }));
  await t.odd("no session", other("nobody", { shareSessionEpoch: 1 }));
  await t.odd("closing no session", other("nobody", { shareSessionEpoch: -1 }));
  await t.odd("acknowledging while opening", other("hasty", { topics: topicsFor(topic, [[0, 0, Accept]]) }));
  await t.odd("an unknown topic", other("lost", { topics: topicsFor({ topicId: UNKNOWN_ID }) }));
  await t.odd("an unknown partition", other("astray", { topics: topicsFor(topic, [], 9) }));
  await t.odd("no member id", other(""));
  await t.odd("a long member id", other("x".repeat(37)));
  await t.odd("no group id", other("alone", { groupId: null }));
}

export async function ShareAcknowledge(t) {
  const { topic, next, other, on } = await sharing(t);
  await write(t, topic, [..."abcdefgh"]);
  await t.must("ShareFetch", next(), undefined, on.line);
  await t.must("ShareFetch", other("second"));
  await t.good("nothing", other("second", { shareSessionEpoch: 1, topics: [] }));
  await t.odd(
    "another member's record",
    other("second", { shareSessionEpoch: 2, topics: topicsFor(topic, [[1, 1, Accept]]) }),
  );
  await t.good("an acceptance", next([[0, 1, Accept]]), on);
  await t.odd("below the start", next([[0, 0, Accept]]), on);
  await t.good("a type for each", next([[3, 6, Accept, Release, Reject, Gap]]), on);
  await t.odd("twice", next([[2, 2, Accept], [3, 3, Accept]]), on);
  await t.odd("past the end", next([[8, 9, Accept]]), on);
  await t.odd("backwards", next([[8, 7, Accept]]), on);
  await t.odd("out of order", next([[8, 8, Accept], [2, 2, Accept]]), on);
  await t.odd("no type", next([[2, 2]]), on);
  await t.odd("too many types", next([[2, 2, Accept, Accept]]), on);
  await t.odd("an unknown type", next([[2, 2, 9]]), on);
  await t.odd("an unannounced renewal", next([[2, 2, Renew]]), on);
  if (t.version >= 2) await t.good("a renewal", next([[2, 2, Renew]], { isRenewAck: true }), on);
  await t.odd("an unknown topic", next([], { topics: topicsFor({ topicId: UNKNOWN_ID }, [[0, 0, Accept]]) }), on);
  await t.odd("an unknown partition", next([], { topics: topicsFor(topic, [[0, 0, Accept]], 9) }), on);
  await t.odd("what is left", next([], { maxWaitMs: 10_000 }), { ...on, api: "ShareFetch" });
  await t.odd("opening", other("second"));
  await t.odd("a wrong epoch", other("second", { shareSessionEpoch: 9 }));
  await t.good("closing", next([[2, 2, Accept]], { shareSessionEpoch: -1 }), on);
  await t.odd("a closed session", next([[7, 7, Accept]]), on);
}
