/**
 * `memory.max.bytes` is split into shares, so that no kind of client can take what another needs, and all together fit.
 * Memory that is in transit is waited for. State is never dropped to make room: what is new is refused.
 */
import { MemoryShare } from "../../host/memory_share.ts";
import { type Host, StartupError } from "../../host/mod.ts";
import { ProducerMemory } from "../../storage/producer_memory.ts";
import type { Problem } from "./problem.ts";

const MIB = 1024 * 1024;
const DEFAULT_BYTES = 256 * MIB;
export const MIN_MEMORY_BYTES = 96 * MIB;
/** The runtime, the code and the young heap. */
const RUNTIME_BYTES = 64 * MIB;

/** The fractions leave a twentieth for garbage that has yet to be collected. */
const SHARES = {
  requests: { fraction: 0.14, holds: "requests that are being received", remedy: "Find the clients that send most" },
  replies: { fraction: 0.09, holds: "replies that are being read", remedy: "Find the clients that read slowly" },
  connections: { fraction: 0.07, holds: "connections", remedy: "Find the client that leaks connections" },
  groups: {
    fraction: 0.16,
    holds: "consumer groups and their offsets",
    remedy: "Delete groups that are not needed, and have scripts keep one group id",
  },
  producers: {
    fraction: 0.12,
    holds: "producer ids and transactions",
    remedy: "Have scripts keep one producer or turn enable.idempotence off, lower producer.id.expiration.ms",
  },
  keys: {
    fraction: 0.09,
    holds: "idempotency keys",
    remedy: "Have scripts send more records with each key, lower http.idempotency.key.expiration.ms",
  },
  partitions: { fraction: 0.21, holds: "partitions", remedy: "Delete topics that are not needed" },
  background: { fraction: 0.07, holds: "caches, replication and compaction", remedy: "Wait for the load to pass" },
} as const;

export type MemoryShares = Readonly<Record<keyof typeof SHARES, MemoryShare>>;

export class MemoryBudget {
  readonly maxBytes: number;
  readonly shares: MemoryShares;
  readonly producers: ProducerMemory;

  constructor({ clock, memoryLimitBytes, resident }: Host, settingBytes: number | null) {
    this.maxBytes = settingBytes ?? Math.max(MIN_MEMORY_BYTES, Math.min(DEFAULT_BYTES, memoryLimitBytes));
    if (settingBytes !== null && settingBytes > memoryLimitBytes) {
      throw new StartupError(
        `Cannot use a memory.max.bytes of ${settingBytes}: the cgroup allows ${memoryLimitBytes}; lower one or raise the other`,
      );
    }
    resident?.keepWithin(this.maxBytes);
    const sharedBytes = this.maxBytes - RUNTIME_BYTES;
    const nowMs = () => clock.monotonicMs();
    this.shares = Object.fromEntries(
      Object.entries(SHARES).map(([name, { holds, fraction }]) => [
        name,
        new MemoryShare(holds, Math.floor(fraction * sharedBytes), nowMs),
      ]),
    ) as MemoryShares;
    this.producers = new ProducerMemory(this.shares.producers);
  }

  get conditions(): Problem[] {
    return Object.entries(this.shares).filter(([, share]) => share.hasRefusedRecently).map(([name, share]) => ({
      kind: "memory-full",
      severity: "warning",
      summary: `The ${Math.round(share.limitBytes / MIB)} MiB for ${share.holds} ran short in the last five minutes, ` +
        `and are now ${Math.round(100 * share.usedBytes / share.limitBytes)}% full`,
      effect: "New ones are refused while room is short. Those that are there already carry on",
      nextStep: `${SHARES[name as keyof MemoryShares].remedy}, or raise memory.max.bytes`,
    }));
  }
}
