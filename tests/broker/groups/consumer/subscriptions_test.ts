import assert from "node:assert/strict";
import { Subscriptions } from "../../../../broker/coordinators/groups/consumer/subscriptions.ts";
import { compilePattern } from "../../../../broker/base/patterns.ts";

const topicOf = (name) => [name, { id: name, partitions: [0] }];
const reader = (principal, subscribedTopicRegex = ".*") => [
  principal,
  { principal, instanceId: null, subscribedTopicNames: [], subscribedTopicRegex },
];

function subscribe(readers, names, matcher = () => true) {
  const [members, topics, denied] = [new Map(readers), new Map(names.map(topicOf)), new Set()];
  const describer = {
    changeCount: 0,
    topics: () => topics,
    describableBy: ({ principal }) => (topic) => !denied.has(`${principal} ${topic}`),
  };
  const subscriptions = new Subscriptions(members, describer);
  subscriptions.addPattern(".*", matcher);
  return { subscriptions, members, topics, denied, describer };
}

Deno.test("the hash changes when one member loses sight of a topic that another still reads", () => {
  const { subscriptions, denied, describer } = subscribe([reader("a"), reader("b")], ["x", "y"]);
  const before = subscriptions.hash;
  denied.add("a x");
  describer.changeCount++;
  assert.notEqual(subscriptions.hash, before);
});

Deno.test("the hash does not depend on the order in which a coordinator learnt of members and topics", () => {
  assert.equal(
    subscribe([reader("a"), reader("b")], ["x", "y"]).subscriptions.hash,
    subscribe([reader("b"), reader("a")], ["y", "x"]).subscriptions.hash,
  );
});

Deno.test("a pattern is matched again only when names change, and is forgotten with its last member", () => {
  const tried = [];
  const { subscriptions, members, topics, describer } = subscribe([reader("a")], ["x"], (name) => tried.push(name));
  const namesNow = () => (describer.changeCount++, subscriptions.namesOf(members.get("a")));
  assert.deepEqual([namesNow(), namesNow(), tried], [["x"], ["x"], ["x"]]);
  topics.set(...topicOf("y"));
  assert.deepEqual(namesNow(), ["x", "y"]);
  members.clear();
  subscriptions.membersChanged();
  assert.equal(subscriptions.heldBytes, 0);
});

Deno.test("patterns that are used in turn each keep their meaning", async () => {
  const [isX, isY] = [await compilePattern("x+"), await compilePattern("(?i)y+")];
  assert.deepEqual([isX("xx"), isY("xx"), isX("Y"), isY("Y")], [true, false, false, true]);
});
