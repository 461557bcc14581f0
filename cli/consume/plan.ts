import { StartupError } from "../../host/mod.ts";
import { EARLIEST, Isolation, LATEST } from "../../protocol/client/offsets.ts";
import { ISOLATION_LEVELS } from "../choices.ts";
import type { ConnectionOptions, OutputOptions, TopicOptions } from "../options.ts";
import { someTopics } from "../selection.ts";
import { tuningOf } from "../tuning.ts";
import { choice, truth, whole } from "../values.ts";

export interface ReadingOptions extends ConnectionOptions, OutputOptions, TopicOptions {
  readonly group?: string;
  readonly partition?: number;
  readonly isolationLevel?: typeof ISOLATION_LEVELS[number];
  readonly fromBeginning?: boolean;
  readonly offset?: number | "earliest" | "latest";
  readonly time?: number;
  readonly maxMessages?: number;
  readonly exitAtEnd?: boolean;
  readonly timeoutMs?: number;
}

/** What to read, from where, and until when. */
export interface Plan {
  readonly topics: readonly string[];
  readonly partition?: number;
  readonly group?: { readonly id: string; readonly commits: boolean; readonly sessionTimeoutMs?: number };
  readonly isolation: Isolation;
  /** Where to start, unless there is an `offset` or a commit. */
  readonly time: number;
  /** From the end if it is negative. */
  readonly offset?: number;
  readonly maxRecords: number;
  readonly stopsAtEnd: boolean;
  readonly maxIdleMs: number;
}

export async function planOf(options: ReadingOptions): Promise<Plan> {
  const { partition, offset, fromBeginning, time } = options;
  const topics = someTopics(options);
  const tuning = await tuningOf(options, {
    "group.id": () => String,
    "auto.offset.reset": (name) => choice(name, ["earliest", "latest"]),
    "enable.auto.commit": truth,
    "isolation.level": (name) => choice(name, ISOLATION_LEVELS),
    "session.timeout.ms": (name) => whole(name, 1),
  });
  const id = options.group ?? tuning["group.id"];
  if (id === "") throw new StartupError("--group: Cannot use an empty name; give one, or leave the flag out");
  if (id !== undefined && (partition ?? offset ?? time) !== undefined) {
    throw new StartupError(
      "group.id: A group chooses its own partitions and offsets; see rivulet groups reset-offsets",
    );
  }
  const isEarliest = fromBeginning || (offset ?? tuning["auto.offset.reset"]) === "earliest";
  const isolationLevel = options.isolationLevel ?? tuning["isolation.level"];
  return {
    topics,
    partition,
    group: id === undefined
      ? undefined
      : { id, commits: tuning["enable.auto.commit"] ?? true, sessionTimeoutMs: tuning["session.timeout.ms"] },
    isolation: isolationLevel === "read_uncommitted" ? Isolation.Uncommitted : Isolation.Committed,
    time: time ?? (isEarliest ? EARLIEST : LATEST),
    offset: typeof offset === "number" ? offset : undefined,
    maxRecords: options.maxMessages ?? Infinity,
    stopsAtEnd: options.exitAtEnd ?? false,
    maxIdleMs: options.timeoutMs ?? Infinity,
  };
}
