import type { Client } from "../../protocol/client/client.ts";
import { accepted, type Outcome } from "../../protocol/client/refusals.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { inRequests } from "./description.ts";
import type { Mistakes } from "./mistakes.ts";
import type { SiteFacts } from "./site_facts.ts";

export interface Change {
  readonly action: "add" | "change" | "remove";
  readonly kind: "topic" | "config" | "user" | "acl" | "quota";
  readonly name: string;
  readonly detail?: string;
}

export interface Step {
  /** What it would do. New passwords are here only in a dry run, since finding them has a cost. */
  readonly changes: readonly Change[];
  /** Tells of each change once it is made. Throws a `KafkaError` at a refusal. */
  take(made: (change: Change) => void): Promise<void>;
}

/** What a section needs. `removals` are of what the file leaves out, and are taken only with `--prune`. */
export interface Plan {
  readonly updates: readonly Step[];
  readonly removals: readonly Step[];
}

export interface Planning {
  readonly client: Client;
  readonly facts: SiteFacts;
  readonly mistakes: Mistakes;
  readonly prunes: boolean;
  /** False if entries with mistakes have been left out, so that nothing can be concluded from what is missing. */
  readonly isWhole: boolean;
}

/** `send` makes one request for some of the items, and gives their outcomes in the same order. */
export function stepFor<Item>(
  items: readonly Item[],
  changesOf: (item: Item) => Change | readonly Change[],
  send: (some: readonly Item[]) => Promise<readonly Outcome[]>,
): Step {
  return {
    changes: items.flatMap(changesOf),
    async take(made) {
      for (const some of inRequests(items)) {
        const outcomes = await send(some);
        some.filter((_, at) => outcomes[at].errorCode === ErrorCode.None).flatMap(changesOf).forEach(made);
        outcomes.forEach(accepted);
      }
    },
  };
}

/** The items that `send` has refused. */
export async function refusedOf<Item>(
  items: readonly Item[],
  send: (some: readonly Item[]) => Promise<readonly Outcome[]>,
): Promise<{ item: Item; outcome: Outcome }[]> {
  const answers = [];
  for (const some of inRequests(items)) {
    answers.push(...(await send(some)).map((outcome, at) => ({ item: some[at], outcome })));
  }
  return answers.filter(({ outcome }) => outcome.errorCode !== ErrorCode.None);
}

/** Apache Kafka answers in any order. */
export function inOrderOf<Result>(
  items: readonly { name: string }[],
  results: readonly Result[],
  nameOf: (result: Result) => string | null,
): Result[] {
  const byName = new Map(results.map((result) => [nameOf(result), result]));
  return items.map(({ name }) => byName.get(name)!);
}
