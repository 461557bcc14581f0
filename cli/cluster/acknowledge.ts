import * as z from "zod";
import { StartupError } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { requireConsent } from "../consent.ts";
import { print } from "../print.ts";
import { describeProblems } from "../problems.ts";
import { type NodeOptions, Nodes } from "./running_node.ts";

const TIMEOUT_MS = 20_000;
const replyShape = z.object({ acknowledged: z.array(z.string()) });

/** A loss goes by the id that it had when it was shown, so one that has grown since then stays in the list. */
export async function acknowledge(named: readonly string[], options: NodeOptions & { yes?: boolean }): Promise<void> {
  const nodes = await Nodes.of(options);
  const { origin, status: { problemDetails } } = await nodes.firstStatus();
  if (!problemDetails) throw new StartupError(`Cannot acknowledge: ${origin} runs an older release; upgrade it first`);
  const losses = problemDetails.filter(({ loss }) => loss && (named.length === 0 || named.includes(loss.id)));
  const ids = losses.map(({ loss }) => loss!.id);
  const unknown = named.find((id) => !ids.includes(id));
  if (unknown !== undefined) {
    throw new StartupError(
      `Nothing was changed: no loss has the id ${
        quote(unknown)
      }, which changes as a loss grows; see rivulet cluster status`,
    );
  }
  if (losses.length === 0) return print("There is no loss to acknowledge.");

  print(...describeProblems(losses));
  if (named.length === 0) requireConsent(`Take ${lossCount(ids.length)} off the list? No record comes back.`, options);
  const reply = await nodes.ask(origin, "POST", "/cluster/acknowledge", "acknowledge", TIMEOUT_MS, { ids });
  const { acknowledged } = replyShape.parse(reply);
  print(`Acknowledged ${lossCount(acknowledged.length)}.`);
  if (acknowledged.length < ids.length) {
    throw new StartupError(`${lossCount(ids.length - acknowledged.length)} changed meanwhile; run this again`);
  }
}

function lossCount(total: number): string {
  return total === 1 ? "1 loss" : `${total} losses`;
}
