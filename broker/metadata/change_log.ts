import type { MetadataRecord } from "./records.ts";

/** A reader that is further behind than this looks at every topic. */
const MAX_ENTRIES = 1024;

/** The ids of some topics, which may have been deleted, or every topic. */
export type TopicScope = ReadonlySet<string> | "all";

/** A moment in the life of one image. */
export interface ChangeMark {
  readonly log: ChangeLog;
  readonly position: number;
}

/** Which topics an image's latest records have touched, so that those who follow it need not visit the others. */
export class ChangeLog {
  #topicIds: string[] = [];
  /** The position of the first of them. */
  #start = 0;

  get mark(): ChangeMark {
    return { log: this, position: this.#start + this.#topicIds.length };
  }

  /** All, if there is no mark, or it is of an image that a snapshot has replaced. */
  since(mark: ChangeMark | undefined): TopicScope {
    if (mark?.log !== this || mark.position < this.#start) return "all";
    return new Set(this.#topicIds.slice(mark.position - this.#start));
  }

  note(record: MetadataRecord): void {
    switch (record.kind) {
      case "topic":
        return this.#add(record.topic.id);
      case "topicDeleted":
      case "topicOverrides":
      case "partitions":
        return this.#add(record.topicId);
      case "producerIds":
      case "uplink":
      case "quota":
      case "losses":
        return;
      default:
        // Nodes, defaults and permissions bear on every topic.
        this.#start += this.#topicIds.length + 1;
        this.#topicIds = [];
    }
  }

  #add(topicId: string): void {
    if (this.#topicIds.push(topicId) > MAX_ENTRIES) this.#start += this.#topicIds.splice(0, MAX_ENTRIES / 2).length;
  }
}

export function unionOf(a: TopicScope, b: TopicScope): TopicScope {
  return a === "all" || b === "all" ? "all" : new Set([...a, ...b]);
}

/** The topics that these partitions belong to. */
export function scopeOf(partitions: readonly { readonly topicId: string }[]): TopicScope {
  return new Set(partitions.map(({ topicId }) => topicId));
}
