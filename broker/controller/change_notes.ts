import type { TopicScope } from "../metadata/change_log.ts";
import type { Image } from "../metadata/image.ts";
import { NO_LEADER, type PartitionState } from "../metadata/records.ts";

const NAMES_PER_LINE = 5;

/** What became of the partitions between two images, for the log: one line per kind of change, however many there are. */
export function describeChanges(before: Image, after: Image, scope: TopicScope): string[] {
  const names = new Map<string, string[]>();
  for (const topic of after.topicsIn(scope)) {
    const old = before.topicsById.get(topic.id);
    if (!old || old === topic) continue;
    old.partitions.forEach((state, index) => {
      for (const change of changesOf(state, topic.partitions[index])) {
        names.set(change, names.get(change) ?? []).get(change)!.push(`${topic.name}-${index}`);
      }
    });
  }
  return Array.from(names, ([change, all]) => {
    const more = all.length > NAMES_PER_LINE ? ` and ${all.length - NAMES_PER_LINE} more` : "";
    return `${change}: ${all.slice(0, NAMES_PER_LINE).join(", ")}${more}`;
  });
}

function* changesOf(old: PartitionState, state: PartitionState): Generator<string> {
  const { leader, isr, replicas, reassignment } = state;
  if (leader !== old.leader) {
    if (leader === NO_LEADER) yield "Offline, with no in-sync replica running";
    else if (replicas.length > 1 || old.leader !== NO_LEADER) yield `Node ${leader} leads`;
  }
  for (const id of old.isr) if (!isr.includes(id) && replicas.includes(id)) yield `Node ${id} is out of sync`;
  for (const id of isr) if (!old.isr.includes(id) && id !== leader) yield `Node ${id} is in sync`;
  if (reassignment && reassignment !== old.reassignment) {
    yield `Moving to nodes ${reassignment.to.toSorted().join(", ")}`;
  }
  if (!reassignment && old.reassignment) yield "Moved";
}
