import type { Problem } from "../broker/base/problem.ts";
import { timeOf } from "./wording.ts";

export function describeProblems(problems: readonly Problem[]): string[] {
  return problems.flatMap(({ kind, severity, summary, effect, nextStep, loss }) => [
    `  - ${summary}`,
    `    Effect: ${effect}`,
    `    Next:   ${nextStep}`,
    `    Kind:   ${kind}, ${severity}${loss ? `, loss ${loss.id} of ${timeOf(loss.lastMs)}` : ""}`,
  ]);
}
