/**
 * Moves replicas between this node's directories, one at a time. A replica is copied while it serves (storage/log_copy.ts),
 * and is closed only for the last few records and the switch (`LogStore.move`). A move's directory on the target is made
 * before the request is answered, so a start finds the moves that it has to begin again.
 */
import { Serial, sleep, WakeableSleep } from "../../host/async.ts";
import { InvariantError } from "../../host/invariant.ts";
import { messageOf } from "../../host/mod.ts";
import { Backoff } from "../../host/retry.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { makeDirectoryDurably } from "../../storage/data_directory.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import { MOVING } from "../../storage/folders.ts";
import { LogCopy } from "../../storage/log_copy.ts";
import type { LogStore, StoredLog } from "../../storage/log_store.ts";
import type { Volume } from "../../storage/volume.ts";
import { MOVE_RATE } from "../config/throttles.ts";
import { requireVersion } from "../metadata/image.ts";
import { unknownTopic } from "../metadata/topic_names.ts";
import { type ChoreContext, pacer } from "../partitions/chores.ts";
import { mayBeCommittedFrom } from "../replication/committed_tail.ts";

/** A replica is closed once this little is left to copy, or once a pass is so quick that little can have been added. */
const LAST_BYTES = 256 * 1024;
const QUICK_PASS_MS = 100;
const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 30_000;
const THROTTLE_REVIEW_MS = 1000;

interface MovesContext extends ChoreContext {
  readonly logs: LogStore;
  readonly space: DiskSpace;
}

interface Move {
  readonly stored: StoredLog;
  readonly copy: LogCopy;
  readonly cancelled: AbortController;
  /** Ends once the step that is under way has, if any. */
  step?: Promise<unknown>;
}

export class LogMoves {
  /** By the name of the log's directory, in the order of the requests. */
  readonly #moves = new Map<string, Move>();
  readonly #requests = new Serial();
  #wake = (): void => {};

  constructor(private readonly context: MovesContext) {}

  /** Starts a move, in place of any other of that replica. Naming the directory where it is only cancels. */
  request(topicName: string, index: number, path: string): Promise<void> {
    return this.#requests.run(async () => {
      const { logs, metadata, nodeId } = this.context;
      const target = this.#volumeAt(path);
      const name = `${topicName}-${index}`;
      const earlier = this.#moves.get(name);
      if (earlier?.copy.target === target && earlier.stored.log.isOpen) return;
      const topic = metadata.image.topics.get(topicName);
      if (!topic) throw unknownTopic(topicName);
      const state = topic.partitions[index];
      if (!state) throw new KafkaError(ErrorCode.UnknownTopicOrPartition, `There is no partition ${name}`);
      if (earlier) await this.#drop(earlier);
      const stored = logs.find(topicName, index, topic.id);
      if (state.offline?.includes(nodeId)) throw new KafkaError(ErrorCode.KafkaStorageError, `${name} is offline`);
      if (!stored || !state.replicas.includes(nodeId)) {
        logs.prefer(name, target.path);
        throw new KafkaError(ErrorCode.ReplicaNotAvailable, `This broker has no replica of ${name} yet`);
      }
      if (stored.volume === target) return;
      requireVersion(metadata.image, 2, "Moving a replica to another directory");
      const move = newMove(stored, target);
      this.#requireRoom(move);
      await makeDirectoryDurably(target.host, move.copy.directory, target.path).catch((cause) => {
        target.reportFault(cause);
        throw new KafkaError(ErrorCode.KafkaStorageError, `Cannot write to ${path}: ${messageOf(cause)}`, { cause });
      });
      this.#moves.set(name, move);
      this.#wake();
    });
  }

  /** Undefined unless the log is on its way to that volume. The lag is in offsets. */
  progressOf(stored: StoredLog, volume: Volume): { size: number; lag: number } | undefined {
    const move = this.#moves.get(nameOf(stored));
    if (move?.stored !== stored || move.copy.target !== volume) return undefined;
    const { log: { startOffset, endOffset }, size, endOffset: copiedOffset } = move.copy;
    return { size, lag: Math.max(0, endOffset - Math.max(startOffset, copiedOffset)) };
  }

  async run(signal: AbortSignal): Promise<void> {
    const pause = new WakeableSleep(this.context.host.clock, signal);
    const backoff = new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS);
    const searched = new WeakSet<Volume>();
    this.#wake = () => {
      backoff.reset();
      pause.wake();
    };
    // A directory that comes back may hold what is left of a copy.
    using _ = this.context.replicas.onChange(() => {
      if (this.context.logs.volumes.some((volume) => !searched.has(volume))) pause.wake();
    });
    do {
      for (const volume of this.context.logs.volumes.filter((volume) => !searched.has(volume))) {
        searched.add(volume);
        await this.#requests.run(() => this.#resumeMovesTo(volume)).catch(volume.reportFault);
      }
      for (const move of this.#moves.values()) {
        if (signal.aborted) break;
        if (move.cancelled.signal.aborted) continue;
        const isOver = await (move.step = this.#advance(move, AbortSignal.any([signal, move.cancelled.signal])));
        if (isOver) await this.#requests.run(() => this.#drop(move));
        await this.context.logs.emptyTrash();
      }
    } while (await pause.sleep(this.#moves.size > 0 ? backoff.next() : Infinity));
    await this.#requests.idle();
  }

  /** What was copied is not trusted, since the log may have been cut or compacted unnoticed. */
  async #resumeMovesTo(target: Volume): Promise<void> {
    const { host: { disk }, logs, config } = this.context;
    const folder = `${target.path}/${MOVING}`;
    const names = disk.exists(folder) ? disk.list(folder) : [];
    if (names.length === 0) return;
    const byName = new Map(logs.all().map((stored) => [nameOf(stored), stored]));
    for (const name of names) {
      const [stored, known] = [byName.get(name), this.#moves.get(name)];
      if (known?.copy.target === target) continue;
      const isWanted = !known && stored?.topicId && stored.volume !== target && config.logDirs.includes(target.path);
      if (isWanted) this.#moves.set(name, newMove(stored, target));
      else await disk.remove(`${folder}/${name}`);
    }
  }

  /** Returns whether the move is over, well or badly. */
  async #advance(move: Move, signal: AbortSignal): Promise<boolean> {
    const { host: { logger }, logs, replicas } = this.context;
    const { stored, stored: { log, topicName, index }, copy } = move;
    try {
      await this.#catchUp(move, signal);
      // A compaction or a repair that is under way ends first, and no other begins.
      const hasMoved = await log.rewriteAlone(async () => {
        await this.#catchUp(move, signal);
        const partition = replicas.partition(topicName, index);
        if (partition?.log !== log || !this.#isSettled(stored)) return false;
        return await replicas.whileClosed(partition, () => logs.move(stored, copy));
      });
      if (hasMoved) logger.info(`Moved ${nameOf(stored)} from ${stored.volume.path} to ${copy.target.path}`);
      return hasMoved;
    } catch (error) {
      if (error instanceof InvariantError) throw error;
      if (signal.aborted) return false;
      logger.warn(`Gave up moving ${nameOf(stored)} to ${copy.target.path}: ${messageOf(error)}`);
      return true;
    }
  }

  async #catchUp(move: Move, signal: AbortSignal): Promise<void> {
    const { host: { clock }, logs, space } = this.context;
    const { copy, copy: { log, target } } = move;
    const giveWay = pacer(clock, Infinity, signal);
    const check = () => {
      signal.throwIfAborted();
      if (!log.isOpen) throw new Error("it has been removed, or its disk has failed");
      if (!logs.isOnline(target)) throw new Error("that disk has failed");
      // The copy must not make a ring buffer there drop records, or have producers refused.
      if (space.shortage(target) === "disk") throw new Error("that disk is nearly full");
    };
    let passMs: number;
    do {
      const startMs = clock.monotonicMs();
      check();
      await copy.catchUp(async (bytes) => {
        await this.#throttle(bytes, signal);
        await giveWay(bytes);
        check();
      });
      passMs = clock.monotonicMs() - startMs;
    } while (log.size - copy.size > LAST_BYTES && passMs > QUICK_PASS_MS);
    check();
  }

  /** Waits in parts, so that a change of the rate takes effect soon. */
  async #throttle(bytes: number, signal: AbortSignal): Promise<void> {
    const { host: { clock }, metadata, nodeId } = this.context;
    while (bytes >= 1 && !signal.aborted) {
      const { brokerOverrides } = metadata.image;
      const rate = Number(brokerOverrides.get(nodeId)?.[MOVE_RATE] ?? brokerOverrides.get(null)?.[MOVE_RATE]);
      if (!rate) return;
      const delayMs = Math.min(THROTTLE_REVIEW_MS, 1000 * bytes / rate);
      await sleep(clock, delayMs, signal);
      bytes -= rate * delayMs / 1000;
    }
  }

  /** What the node knows of a log's damage or of its past is in memory, and would not pass to the copy. */
  #isSettled(stored: StoredLog): boolean {
    const { log } = stored;
    const isDamaged = log.condition === "damaged" || log.damagedTail || log.segments.some(({ isSuspect }) => isSuspect);
    return !isDamaged && !this.context.logs.mayLackEnd(stored) && !mayBeCommittedFrom(log, log.highWatermark);
  }

  async #drop(move: Move): Promise<void> {
    const { target, directory } = move.copy;
    const name = nameOf(move.stored);
    if (this.#moves.get(name) !== move) return;
    move.cancelled.abort();
    await move.step;
    this.#moves.delete(name);
    if (!this.context.logs.isOnline(target)) return;
    const { disk } = target.host;
    await disk.remove(directory).then(() => disk.syncDirectory(`${target.path}/${MOVING}`)).catch(target.reportFault);
  }

  #volumeAt(path: string): Volume {
    const { config, logs } = this.context;
    const known = config.logDirs.find((directory) => directory === path.replace(/(?<=.)\/$/, ""));
    if (!known) throw new KafkaError(ErrorCode.LogDirNotFound, `${quote(path)} is not one of log.dirs`);
    const volume = logs.volumes.find((volume) => volume.path === known);
    if (!volume) throw new KafkaError(ErrorCode.KafkaStorageError, `${known} is offline`);
    return volume;
  }

  #requireRoom({ stored, copy: { target } }: Move): void {
    if (stored.log.diskBytes < this.context.space.roomAt(target)) return;
    // The response has no message.
    const message = `There is no room for a copy of ${nameOf(stored)} in ${target.path}, or within disk.max.bytes`;
    this.context.host.logger.warn(message);
    throw new KafkaError(ErrorCode.KafkaStorageError, message);
  }
}

function newMove(stored: StoredLog, target: Volume): Move {
  return { stored, copy: new LogCopy(stored.log, target, nameOf(stored)), cancelled: new AbortController() };
}

function nameOf({ topicName, index }: StoredLog): string {
  return `${topicName}-${index}`;
}
