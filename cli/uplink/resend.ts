import { setTimeout as sleep } from "node:timers/promises";
import { type NodeOptions, Nodes } from "../cluster/running_node.ts";
import { EXIT_CODE_FOR_PROBLEMS } from "../cluster/status.ts";
import { report } from "../print.ts";
import { count } from "../wording.ts";
import { uplinkStatusAt } from "./status.ts";

const TIMEOUT_MS = 60_000;
const POLL_MS = 250;

export async function resend(options: NodeOptions & { json?: boolean }): Promise<void> {
  const nodes = await Nodes.of(options);
  const { origin } = await nodes.firstStatus();
  const { records } = await nodes.ask(origin, "POST", "/uplink/resend", "resend", TIMEOUT_MS) as { records: number };
  let status = await uplinkStatusAt(nodes, origin);
  while (status.isResending && status.state !== "down" && !status.resendError) {
    await sleep(POLL_MS);
    status = await uplinkStatusAt(nodes, origin);
  }
  const { isResending, unsentDeadLetters, resendError, lastError } = status;
  const lines = records === 0 ? ["There are no dead letters."] : isResending
    ? [
      `${count(records, "dead letter")} will be resent as soon as the uplink can.`,
      `For now it cannot: ${resendError ?? lastError?.message}`,
    ]
    : [`Resent ${count(records, "dead letter")}.`];
  if (!isResending && unsentDeadLetters) {
    lines.push(
      `The remote refused again, which leaves ${count(unsentDeadLetters, "dead letter")}; see rivulet uplink status.`,
    );
  }
  report(options, { records, isResending, unsentDeadLetters }, lines);
  if (isResending || unsentDeadLetters) Deno.exitCode = EXIT_CODE_FOR_PROBLEMS;
}
