/** Whether the site is well, in one line, and if not then why. */
import { type ClusterStatus, type Problem, UNREACHABLE } from "./api.ts";
import { plural, time } from "./format.ts";
import { linkTo } from "./navigation.ts";
import { a, type Child, h1, li, p, section, strong, ul } from "./tags.ts";
import type { Polled } from "./use_poll.ts";
import type { Tone } from "./widgets.ts";

export interface Health {
  readonly tone: Tone;
  readonly headline: string;
  readonly detail?: string;
  readonly problems?: readonly Problem[];
  readonly findings?: readonly string[];
}

export function healthOf({ data: cluster, error }: Polled<ClusterStatus>): Health {
  if (error?.status === UNREACHABLE) {
    const others = (cluster?.nodes.length ?? 0) > 1 ? " The other nodes serve this console too." : "";
    const detail = `What you see may be out of date. The page carries on by itself when the node is back.${others}`;
    return { tone: "bad", headline: "This node is not answering", detail };
  }
  if (error?.status === 403) {
    const detail = "That takes the Describe permission on the cluster. Your topics and groups are under their tabs.";
    return { tone: "quiet", headline: "You may not see the cluster’s health", detail };
  }
  if (error) return { tone: "warning", headline: "The cluster’s health is unknown", detail: `${error.message}.` };
  if (!cluster) return { tone: "quiet", headline: "Loading…" };

  const problems = cluster.problemDetails;
  const findings = cluster.risks;
  if (problems.length > 0) {
    const tone = problems.some(({ severity }) => severity === "critical") ? "bad" : "warning";
    return { tone, headline: headlineOf(problems), problems, findings };
  }
  if (findings.length > 0) return { tone: "warning", headline: "Working, with nothing to spare", findings };
  const nodes = cluster.nodes.length === 1 ? "The node is up" : `All ${cluster.nodes.length} nodes are up`;
  const partitions = cluster.partitionCount > 0
    ? `, with ${plural(cluster.partitionCount, "partition")} in service`
    : "";
  return { tone: "good", headline: "All is well", detail: `${nodes}${partitions}.`, findings: deletions(cluster) };
}

function headlineOf(problems: readonly Problem[]): string {
  const has = (...kinds: Problem["kind"][]) => problems.some(({ kind }) => kinds.includes(kind));
  if (has("not-ready")) return "This node is not ready";
  if (has("partitions-offline", "partitions-read-only")) return "Some partitions cannot take records";
  const hasLost = problems.some(({ loss, severity }) => loss && severity === "critical");
  return hasLost ? "Records have been lost" : "The site needs attention";
}

function problemItem({ summary, effect, nextStep, loss }: Problem): Child {
  return li(
    { class: "problem" },
    p(loss && strong("Loss: "), withPlurals(summary)),
    p({ class: "muted" }, loss && `${time(loss.lastMs)}. `, `${effect}. ${nextStep}.`),
  );
}

function withPlurals(problem: string): string {
  return problem.replace(
    /^(\d+) partition\(s\)/,
    (_, count) => `${plural(Number(count), "partition")} ${count === "1" ? "is" : "are"}`,
  );
}

/** Deleting the oldest records when the disk is full is what was configured, so it is not shown as a problem. */
function deletions({ nodeId, dropped: { records } }: ClusterStatus): string[] {
  return records > 0 ? [`Node ${nodeId} has deleted ${plural(records, "old record")} to make room on its disk`] : [];
}

export function healthPanel({ tone, headline, detail, problems, findings }: Health): Child {
  return section(
    { class: `health ${tone}`, "aria-live": "polite" },
    h1(headline),
    detail && p(detail),
    problems && ul(problems.map(problemItem)),
    !!findings?.length && ul(findings.map((finding) => li(finding))),
  );
}

/** For the other pages, and only when something is wrong. */
export function healthStrip({ tone, headline, detail, problems, findings }: Health): Child {
  const first = problems ? withPlurals(problems[0].summary) : findings?.[0];
  return (tone === "bad" || tone === "warning") && p(
    { class: `health strip ${tone}`, role: "status" },
    strong(`${headline}. `),
    first ? [`${first}. `, a({ href: linkTo() }, "Details")] : detail,
  );
}
