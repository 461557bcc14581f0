import type { MetadataRecord, TopicState } from "./records.ts";

/** A reader that is further behind than this looks at every topic. */
const MAX_ENTRIES = 1024;

/** The ids of some topics, which may have been deleted, or every topic. */
export type TopicScope = ReadonlySet<string> | "all";

export type TopicKeys = Pick<TopicState, "id" | "name">;

/** A moment in the life of one image. */
export interface ChangeMark {
  readonly log: ChangeLog;
  readonly position: number;
}

/** Which topics an image's latest records have touched, so that those who follow it need not visit the others. */
export class ChangeLog {
  #topics: TopicKeys[] = [];
  /** The position of the first of them. */
  #start = 0;

  get mark(): ChangeMark {
    return { log: this, position: this.#start + this.#topics.length };
  }

  /** All, if there is no mark, or it is of an image that a snapshot has replaced. */
  topicsSince(mark: ChangeMark | undefined): TopicKeys[] | "all" {
    return mark?.log !== this || mark.position < this.#start ? "all" : this.#topics.slice(mark.position - this.#start);
  }

  since(mark: ChangeMark | undefined): TopicScope {
    const topics = this.topicsSince(mark);
    return topics === "all" ? "all" : new Set(topics.map(({ id }) => id));
  }

  /** Call before the record is applied to `topicsById`. */
  note(record: MetadataRecord, topicsById: ReadonlyMap<string, TopicState>): void {
    switch (record.kind) {
      case "topic":
        return this.#add(record.topic);
      case "topicDeleted":
      case "topicOverrides":
      case "topicCopy":
      case "partitions":
        return this.#add(topicsById.get(record.topicId));
      case "producerIds":
      case "uplink":
      case "quota":
      case "groupOverrides":
      case "losses":
      case "user":
      case "userRemoved":
      case "acls":
        return;
      default:
        // Nodes and defaults bear on every topic.
        this.#start += this.#topics.length + 1;
        this.#topics = [];
    }
  }

  #add(topic: TopicKeys | undefined): void {
    if (topic) this.#topics.push({ id: topic.id, name: topic.name });
    if (this.#topics.length > MAX_ENTRIES) this.#start += this.#topics.splice(0, MAX_ENTRIES / 2).length;
  }
}

export function unionOf(a: TopicScope, b: TopicScope): TopicScope {
  return a === "all" || b === "all" ? "all" : new Set([...a, ...b]);
}

/** The topics that these partitions belong to. */
export function scopeOf(partitions: readonly { readonly topicId: string }[]): TopicScope {
  return new Set(partitions.map(({ topicId }) => topicId));
}
