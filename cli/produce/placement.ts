/** What becomes of the partition that a line of JSON names. */
import type { Producer } from "../../protocol/client/producer.ts";
import { note } from "../print.ts";
import type { ParsedRecord } from "../record_json.ts";
import { count } from "../wording.ts";
import { BadInput } from "./lines.ts";

export interface PlacementOptions {
  readonly partition?: number;
  readonly keepPartition?: boolean;
}

/** The function that this returns gives a record's partition, or throws `BadInput`. */
export function placer(producer: Producer, options: PlacementOptions): (record: ParsedRecord) => number {
  let mustWarn = options.partition === undefined;
  return ({ key, partition: named }) => {
    if (named === undefined || named === null) return producer.partitionFor(key);
    if (options.keepPartition) return existing(named, producer.partitionCount);
    const chosen = producer.partitionFor(key);
    if (mustWarn && chosen !== named) {
      mustWarn = false;
      note('Records are placed by key, not by the "partition" in their lines; add --keep-partition to keep it');
    }
    return chosen;
  };
}

function existing(partition: unknown, partitionCount: number): number {
  if (typeof partition !== "number" || !Number.isInteger(partition) || partition < 0) {
    throw new BadInput("its partition is not a whole number from 0; correct it, or leave out --keep-partition");
  }
  if (partition < partitionCount) return partition;
  throw new BadInput(
    `it is for partition ${partition}, and the topic has ${count(partitionCount, "partition")}; ` +
      "add more with rivulet topics alter, or leave out --keep-partition",
  );
}
