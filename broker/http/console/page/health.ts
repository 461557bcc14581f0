/** Whether the site is well, in one line, and if not then why. */
import { type ClusterStatus, type NodeStatus, type Problem, UNREACHABLE } from "./api.ts";
import { plural } from "./format.ts";
import { linkTo } from "./navigation.ts";
import { problemItem, withPlurals } from "./problem.ts";
import { a, type Child, details, h1, li, p, section, strong, summary, ul } from "./tags.ts";
import type { Polled } from "./use_poll.ts";
import type { Tone } from "./widgets.ts";

/** What is bound to be reported while too few nodes run, and is mended by starting them. */
const OF_MISSING_NODES: readonly Problem["kind"][] = [
  "not-ready",
  "node-down",
  "node-waiting",
  "partitions-offline",
  "partitions-read-only",
  "under-replicated",
];

export interface Health {
  readonly tone: Tone;
  readonly headline: string;
  readonly detail?: string;
  /** The problem that the headline is about. */
  readonly chief?: Problem;
  readonly problems?: readonly Problem[];
  /** Folded away, since `detail` tells their cause. */
  readonly consequences?: readonly Problem[];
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
    return withoutMajority(cluster) ?? { tone, ...headlineOf(cluster), problems, findings };
  }
  if (findings.length > 0) return { tone: "warning", headline: "Working, with nothing to spare", findings };
  const nodes = cluster.nodes.length === 1 ? "The node is up" : `All ${cluster.nodes.length} nodes are up`;
  const partitions = cluster.partitionCount > 0
    ? `, with ${plural(cluster.partitionCount, "partition")} in service`
    : "";
  return { tone: "good", headline: "All is well", detail: `${nodes}${partitions}.`, findings: deletions(cluster) };
}

function withoutMajority({ nodes, problemDetails }: ClusterStatus): Health | undefined {
  const voters = nodes.filter(({ isVoter }) => isVoter);
  const down = voters.filter(({ state }) => state === "down");
  const missing = (voters.length >> 1) + 1 - (voters.length - down.length);
  if (missing <= 0 || down.length === 0) return undefined;
  const running = nodes.filter(({ state }) => state !== "down").length;
  const isConsequence = ({ kind }: Problem) => OF_MISSING_NODES.includes(kind);
  return {
    tone: "bad",
    headline: "The site cannot take records",
    detail: `Start ${choiceOf(missing, down)}: only ${running} of ${nodes.length} nodes can be reached from here. ` +
      "The site then carries on by itself. If they are running already, check the network between them and this node.",
    problems: problemDetails.filter((problem) => !isConsequence(problem)),
    consequences: problemDetails.filter(isConsequence),
  };
}

function choiceOf(count: number, nodes: readonly NodeStatus[]): string {
  const list = (type: Intl.ListFormatType) =>
    new Intl.ListFormat("en", { type }).format(nodes.map(({ id }) => `${id}`));
  if (count === 1) return `node ${list("disjunction")}`;
  return `${count < nodes.length ? `${count} of ` : ""}nodes ${list("conjunction")}`;
}

function headlineOf({ problemDetails: problems, nodes }: ClusterStatus): Pick<Health, "headline" | "chief"> {
  const of = (...kinds: Problem["kind"][]) => problems.find(({ kind }) => kinds.includes(kind));
  const worstFirst: [Problem | undefined, string][] = [
    [of("disk-full"), nodes.length > 1 ? "A disk is full" : "The disk is full, and records are refused"],
    [of("not-ready"), "This node is not ready"],
    [of("partitions-offline", "partitions-read-only"), "Some partitions cannot take records"],
    [problems.find(({ loss, severity }) => loss && severity === "critical"), "Records have been lost"],
    [of("uplink-unconfirmed"), "Records may have been lost"],
    [of("dead-letters"), "The remote has refused records"],
  ];
  const [chief, headline] = worstFirst.find(([problem]) => problem) ?? [problems[0], "The site needs attention"];
  return { headline, chief };
}

/** Deleting the oldest records when the disk is full is what was configured, so it is not shown as a problem. */
function deletions({ nodeId, dropped: { records } }: ClusterStatus): string[] {
  return records > 0 ? [`Node ${nodeId} has deleted ${plural(records, "old record")} to make room on its disk`] : [];
}

export function healthPanel(health: Health, deadLetterTopic: string | null): Child {
  const { tone, headline, detail, problems, consequences, findings } = health;
  const listOf = (problems: readonly Problem[]) => ul(problems.map((it) => problemItem(it, deadLetterTopic)));
  return section(
    { class: `health ${tone}`, "aria-live": "polite" },
    h1(headline),
    detail && p(detail),
    !!problems?.length && listOf(problems),
    !!findings?.length && ul(findings.map((finding) => li(`${finding}.`))),
    consequences && details(summary("Details, and what to do if they are gone for good"), listOf(consequences)),
  );
}

/** For the other pages, and only when something is wrong. */
export function healthStrip({ tone, headline, detail, chief, findings }: Health): Child {
  const first = chief ? withPlurals(chief.summary) : findings?.[0];
  return (tone === "bad" || tone === "warning") && p(
    { class: `health strip ${tone}`, role: "status" },
    strong(`${headline}. `),
    detail ?? `${first}.`,
    first && [" ", a({ href: linkTo() }, "Details")],
  );
}
