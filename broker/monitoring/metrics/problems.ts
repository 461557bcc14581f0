import type { Problem } from "../../base/problem.ts";
import type { Exposition } from "../exposition.ts";

/** The whole cluster's, as in this node's status. */
export function exposeProblems(out: Exposition, problems: readonly Problem[]): void {
  const alike = Map.groupBy(problems, ({ kind, severity }) => `${kind} ${severity}`);
  out.gauge("rivulet_healthy", "Whether the list of problems is empty.", problems.length === 0);
  out.gauge(
    "rivulet_problems",
    "Entries in the list of problems.",
    Array.from(alike.values(), (all) => [{ kind: all[0].kind, severity: all[0].severity }, all.length]),
  );
  out.gauge(
    "rivulet_lost_records",
    "Records in the losses that nobody has acknowledged, where their number is known.",
    problems.map(({ kind, topic = "", loss }) => [{ kind, topic }, loss?.records ?? undefined]),
  );
}
