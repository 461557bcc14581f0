import { CONDITION_KINDS, LOSS_KINDS, type Problem } from "../../base/problem.ts";
import type { Exposition } from "./exposition.ts";

/** Exposes the problems of the whole cluster, as this node's status lists them. */
export function exposeProblems(out: Exposition, problems: readonly Problem[]): void {
  const byKind = Map.groupBy(problems, ({ kind }) => kind);
  out.gauge("rivulet_healthy", "Whether the list of problems is empty.", problems.length === 0);
  out.gauge(
    "rivulet_problems",
    "Entries in the list of problems.",
    [...CONDITION_KINDS, ...LOSS_KINDS].map((kind) => [{ kind }, byKind.get(kind)?.length ?? 0]),
  );
  out.gauge(
    "rivulet_critical_problems",
    "Entries for which records are refused, unreadable or lost.",
    problems.filter(({ severity }) => severity === "critical").length,
  );
  out.gauge(
    "rivulet_lost_records",
    "Records in the losses that nobody has acknowledged, where their number is known.",
    problems.map(({ kind, topic = "", loss }) => [{ kind, topic }, loss?.records ?? undefined]),
  );
}
