import { crc32 } from "node:zlib";

export const PROMISE_KINDS = ["acks=all", "acks=1", "consumer", "commit"] as const;
export type PromiseKind = typeof PROMISE_KINDS[number];

/** How a client learned that a record is at an offset. */
export type Witness = Exclude<PromiseKind, "commit">;

export interface Message {
  key: Uint8Array;
  value: Uint8Array;
}

/** What a broker serves after a restart. */
export interface Survivors {
  /** By partition, then offset. */
  fingerprints: string[][];
  /** By group, then partition. */
  committedOffsets: Map<string, number[]>;
}

export interface Loss {
  promise: PromiseKind;
  detail: string;
}

export function fingerprint({ key, value }: Message): string {
  return `${key}/${crc32(value)}`;
}

/** Everything that the broker has told its clients, and must therefore stand by. */
export class Ledger {
  readonly counts = { "acks=all": 0, "acks=1": 0, consumer: 0, commit: 0 };
  readonly #records: { witness: Witness; partition: number; offset: number; fingerprint: string }[] = [];
  readonly #commits = new Map<string, number[]>();

  get groups(): string[] {
    return [...this.#commits.keys()];
  }

  noteRecord(witness: Witness, partition: number, offset: number, fingerprint: string): void {
    this.#records.push({ witness, partition, offset, fingerprint });
    this.counts[witness]++;
  }

  /** A group's offsets must only grow, so that a commit whose answer never came can only have raised them. */
  noteCommit(group: string, partition: number, offset: number): void {
    this.#commits.getOrInsert(group, [])[partition] = offset;
    this.counts.commit++;
  }

  /** Reading back is consuming too: a record that recovery kept, acknowledged or not, must now stay. */
  noteSurvivors({ fingerprints }: Survivors, startOffsets: number[]): void {
    fingerprints.forEach((records, partition) => {
      for (let offset = startOffsets[partition] ?? 0; offset < records.length; offset++) {
        this.noteRecord("consumer", partition, offset, records[offset]);
      }
    });
  }

  /** Returns each promise that `survivors` breaks. */
  losses(survivors: Survivors): Loss[] {
    const losses: Loss[] = [];
    for (const { witness, partition, offset, fingerprint } of this.#records) {
      const found = survivors.fingerprints[partition][offset] ?? "nothing";
      if (found === fingerprint) continue;
      losses.push({
        promise: witness,
        detail: `partition ${partition}, offset ${offset}: ${fingerprint} is now ${found}`,
      });
    }
    for (const [group, offsets] of this.#commits) {
      offsets.forEach((offset, partition) => {
        const found = survivors.committedOffsets.get(group)?.[partition] ?? -1;
        if (found >= offset) return;
        losses.push({
          promise: "commit",
          detail: `${group}, partition ${partition}: offset ${offset} is now ${found}`,
        });
      });
    }
    return losses;
  }
}
