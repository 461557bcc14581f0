import type { UplinkStatus } from "../../broker/uplink/status.ts";
import { StartupError } from "../../host/mod.ts";
import { EXIT_CODE_FOR_PROBLEMS } from "../cluster/status.ts";
import { type NodeOptions, Nodes } from "../cluster/running_node.ts";
import { report, rowsAsTable } from "../print.ts";
import { describeProblems } from "../problems.ts";
import { age, count, timeOf } from "../wording.ts";

const TIMEOUT_MS = 15_000;
const STATES = {
  "connecting": "is connecting",
  "forwarding": "works",
  "held-up": "is held up for some topics",
  "stalled": "is stalled",
  "down": "is down",
};

export async function status(options: NodeOptions & { json?: boolean }): Promise<void> {
  const nodes = await Nodes.of(options);
  const status = await uplinkStatusAt(nodes, (await nodes.firstStatus()).origin);
  report(options, status, describe(status));
  if (status.problems.length > 0 || !["forwarding", "connecting"].includes(status.state)) {
    Deno.exitCode = EXIT_CODE_FOR_PROBLEMS;
  }
}

export async function uplinkStatusAt(nodes: Nodes, origin: string): Promise<UplinkStatus> {
  const status = await nodes.ask(origin, "GET", "/uplink", "get the uplink's status", TIMEOUT_MS) as UplinkStatus | {
    state: "off";
  };
  if (status.state === "off") {
    throw new StartupError("There is no uplink; start the nodes with uplink.bootstrap.servers and uplink.topics");
  }
  // A node of release 0.1.0 tells neither.
  return { ...status, problems: status.problems ?? [], isBacklogKnown: status.isBacklogKnown ?? true };
}

function describe(status: UplinkStatus): string[] {
  const { state, remote, nodeId, delivery, backlog, oldestAgeMs, lastSuccessMs, lastError, topics, problems } = status;
  const headline = state === "forwarding" && problems.length > 0
    ? `runs, with ${count(problems.length, "problem")}`
    : STATES[state];
  const rows = topics.map(({ oldestAgeMs, error, ...rest }) => ({
    ...rest,
    oldest: oldestAgeMs === null ? null : age(oldestAgeMs),
    error,
  }));
  const waiting = count(backlog, "record") + (oldestAgeMs === null ? "" : `, the oldest for ${age(oldestAgeMs)}`);
  return [
    `The uplink to ${remote} ${headline} (from node ${nodeId}, ${delivery}).`,
    "",
    `Waiting:       ${status.isBacklogKnown ? waiting : "unknown"}`,
    `Forwarded:     ${count(status.forwarded, "record")}`,
    `Dead letters:  ${status.unsentDeadLetters ?? "unknown"} unsent${
      status.isResending ? " and being resent" : ""
    }, of ${status.deadLetters} so far`,
    `Skipped:       ${status.skipped}`,
    `Last success:  ${lastSuccessMs === null ? "never" : timeOf(lastSuccessMs)}`,
    `Last error:    ${lastError ? `${timeOf(lastError.atMs)} ${lastError.message}` : "none"}`,
    "",
    ...problems.length > 0 ? ["Problems:", ...describeProblems(problems), ""] : [],
    ...rows.length > 0 ? rowsAsTable(rows) : ["No topic matches uplink.topics yet."],
  ];
}
