import { Listeners } from "../../host/async.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import type { Volume } from "../../storage/volume.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";

/** Retention is never behind by less than this share of the capacity, however little room there is. */
const MIN_BACKLOG_SHARE = 1 / 16;

/** The partitions that have grown past their `retention.bytes`, and how much they have taken since they were trimmed. */
export class TrimQueue {
  #waiting = new Map<TopicIdPartition, number>();
  #backlogBytes = 0;
  readonly #listeners = new Listeners();

  constructor(private readonly space: DiskSpace) {}

  onAdded(listener: () => void): Disposable {
    return this.#listeners.add(listener);
  }

  add(id: TopicIdPartition, bytes: number): void {
    this.#waiting.set(id, (this.#waiting.get(id) ?? 0) + bytes);
    this.#backlogBytes += bytes;
    this.#listeners.notify();
  }

  /** Whether these partitions have outrun their trimming so far that the others may run out of room. */
  isBehind(volume: Volume): boolean {
    return this.#backlogBytes > MIN_BACKLOG_SHARE * this.space.capacityOf(volume) &&
      this.#backlogBytes > this.space.roomAt(volume);
  }

  /** Hands over those that wait. They count as backlog until `trim` has ended. */
  async drain(trim: (ids: TopicIdPartition[]) => Promise<void>): Promise<void> {
    const taken = this.#waiting;
    this.#waiting = new Map();
    await trim([...taken.keys()]);
    for (const bytes of taken.values()) this.#backlogBytes -= bytes;
  }
}
