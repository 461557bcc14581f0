import { BackgroundQueue, Semaphore } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { CONCURRENT_LOG_OPERATIONS } from "../../storage/log_store.ts";

/**
 * Schedules the making and removing of logs. Work on one topic name is done in order, since a deleted topic's directories
 * must be gone before its successor's are made. Different topics take turns, so a small one never waits for a large one.
 */
export class TopicWork {
  /** By topic name: the end of its last task, while it has any. */
  readonly #ends = new Map<string, Promise<void>>();
  readonly #operations: BackgroundQueue;
  /** So that a start does not begin with a task under way for each of thousands of topics. */
  readonly #topics = new Semaphore(4 * CONCURRENT_LOG_OPERATIONS);

  constructor(clock: Clock) {
    this.#operations = new BackgroundQueue(clock, CONCURRENT_LOG_OPERATIONS);
  }

  isBusyWith(topicName: string): boolean {
    return this.#ends.has(topicName);
  }

  /** The task must not reject. */
  run(topicName: string, task: () => Promise<void>): void {
    const end = Promise.resolve(this.#ends.get(topicName)).then(() => this.#topics.run(task)).then(() => {
      if (this.#ends.get(topicName) === end) this.#ends.delete(topicName);
    });
    this.#ends.set(topicName, end);
  }

  /** For each of a task's operations on the disk. */
  inTurn<T>(operation: () => Promise<T>): Promise<T> {
    return this.#operations.run(operation);
  }

  /** Resolves once the tasks given so far have ended. */
  async idle(topicNames: readonly string[] = [...this.#ends.keys()]): Promise<void> {
    await Promise.all(topicNames.map((name) => this.#ends.get(name)));
  }
}
