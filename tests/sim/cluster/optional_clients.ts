/** The clients that only some seeds have, which keeps each seed quick. They share a topic that deletes nothing. */
import { AutoCommittingInstance, CommittingInstance, CursorReaders } from "./http_readers.ts";
import { HttpWriters } from "./http_writers.ts";
import { KeyedWriters } from "./keyed_writers.ts";
import { LibrdkafkaProducer } from "./librdkafka.ts";
import { ClassicMember, Group, Kip848Member } from "./members.ts";
import { ShareGroup } from "./share_members.ts";

/** Each has `run`, which ends after the workload has, and may have `check`, which is given all the topic's values. */
export function optionalClients(workload, topic) {
  const { random } = workload;
  const kinds = [
    [0.25, () => new HttpWriters(workload, topic)],
    [0.2, () => new CursorReaders(workload, topic)],
    [0.15, () => new CommittingInstance(workload, topic)],
    [0.1, () => new AutoCommittingInstance(workload, topic)],
    [0.2, () => new Group(workload, ClassicMember, topic)],
    [0.2, () => new Group(workload, Kip848Member, topic)],
    [0.25, () => new ShareGroup(workload, topic)],
    [0.3, () => new KeyedWriters(workload, topic)],
  ];
  // The first partition always has a second producer, of one kind or the other.
  const producer = random.chance(0.6)
    ? new LibrdkafkaProducer(workload, topic.name, 0)
    : { run: () => workload.produce(topic.name, 0) };
  return [producer, ...kinds.filter(([share]) => random.chance(share)).map(([, make]) => make())];
}
