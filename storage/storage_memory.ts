import { MemoryShare } from "../host/memory_share.ts";
import { ProducerMemory } from "./producer_memory.ts";

/** Enough for storage's buffers to be of use, where no budget gives them a size. */
const UNBUDGETED_BUFFER_BYTES = 16 * 1024 * 1024;

/** What the logs of all a node's directories may hold in memory. */
export interface StorageMemory {
  readonly producers: ProducerMemory;
  readonly requestKeys: MemoryShare;
  /** How long a log holds a producer after its last write, in running time. */
  readonly producerExpirationMs: number;
  /** Likewise for an idempotency key. */
  readonly keyExpirationMs: number;
  /** For buffers and caches. Each kind takes only a part, and does without when the share is full. */
  readonly background: MemoryShare;
}

/** For a command that works on the directory of a stopped node. It neither refuses nor expires a producer. */
export function unbudgetedMemory(): StorageMemory {
  return {
    producers: new ProducerMemory(new MemoryShare("producers", Infinity, () => 0)),
    requestKeys: new MemoryShare("idempotency keys", Infinity, () => 0),
    producerExpirationMs: Infinity,
    keyExpirationMs: Infinity,
    background: new MemoryShare("buffers", UNBUDGETED_BUFFER_BYTES, () => 0),
  };
}
