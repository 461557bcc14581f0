import type { DownlinkStatus } from "../../broker/downlink/status.ts";
import { StartupError } from "../../host/mod.ts";
import { type NodeOptions, Nodes } from "../cluster/running_node.ts";
import { EXIT_CODE_FOR_PROBLEMS } from "../cluster/status.ts";
import { report, rowsAsTable } from "../print.ts";
import { describeProblems } from "../problems.ts";
import { count, timeOf } from "../wording.ts";

const TIMEOUT_MS = 15_000;
const STATES = {
  "connecting": "is connecting",
  "copying": "works",
  "held-up": "is held up for some topics",
  "stalled": "gets no answer",
  "down": "is down",
};

export async function status(options: NodeOptions & { json?: boolean }): Promise<void> {
  const nodes = await Nodes.of(options);
  const { origin } = await nodes.firstStatus();
  const status = await nodes.ask(origin, "GET", "/downlink", "get the downlink's status", TIMEOUT_MS) as
    | DownlinkStatus
    | { state: "off" };
  if (status.state === "off") {
    throw new StartupError("There is no downlink; start the nodes with uplink.bootstrap.servers and downlink.topics");
  }
  report(options, status, describe(status));
  if (status.problems.length > 0) Deno.exitCode = EXIT_CODE_FOR_PROBLEMS;
}

function describe(status: DownlinkStatus): string[] {
  const { state, remote, nodeId, lag, copied, lastSuccessMs, lastError, topics, problems } = status;
  const headline = state === "copying" && problems.length > 0
    ? `runs, with ${count(problems.length, "problem")}`
    : STATES[state];
  const rows = topics.map(({ topic, isFollowed, lag, error }) => (
    { topic, lag: isFollowed ? lag ?? "unknown" : "no longer followed", error }
  ));
  return [
    `The downlink from ${remote} ${headline} (on node ${nodeId}).`,
    "",
    `Waiting:       ${lag === null ? "unknown" : count(lag, "record")}`,
    `Copied:        ${count(copied, "record")} since that node took over`,
    `Last success:  ${lastSuccessMs === null ? "none since then" : timeOf(lastSuccessMs)}`,
    `Last error:    ${lastError ? `${timeOf(lastError.atMs)} ${lastError.message}` : "none"}`,
    "",
    ...problems.length > 0 ? ["Problems:", ...describeProblems(problems), ""] : [],
    ...rows.length > 0 ? rowsAsTable(rows) : ["No topic of the remote is known to match downlink.topics."],
  ];
}
