import { StartupError } from "../../host/mod.ts";
import { withClient } from "../connect.ts";
import { printRows } from "../print.ts";
import { partitionsNamed } from "../selection.ts";
import { count } from "../wording.ts";
import { balanced } from "./balance.ts";
import { elect } from "./elect_leaders.ts";
import { carryOut, type MoveOptions, movesUnderWay } from "./moves.ts";

export function rebalance(options: MoveOptions): Promise<void> {
  return withClient(options, "rebalance", async (client) => {
    const { length: moving } = await movesUnderWay(client);
    if (moving > 0) {
      throw new StartupError(
        `Cannot rebalance with ${count(moving, "partition")} on the move; ` +
          "wait until rivulet cluster reassign --list is empty",
      );
    }
    const { brokers } = await client.metadata([]);
    const partitions = await partitionsNamed(client, options.topic);
    const absent = partitions.flatMap(({ replicaNodes }) => replicaNodes)
      .find((id) => !brokers.some(({ nodeId }) => nodeId === id));
    if (absent !== undefined) {
      throw new StartupError(`Cannot rebalance while node ${absent} is down; start it, or decommission it`);
    }
    const moves = balanced(partitions.map((state) => ({ ...state, replicas: state.replicaNodes })), brokers)
      .map(({ topic, partition, replicas }, at) => ({
        topic,
        partition,
        from: partitions[at].replicaNodes,
        to: replicas,
      }))
      .filter(({ from, to }) => from.join() !== to.join());
    printRows(moves, options, "The replicas are even: nothing has to move.");
    if (options.dryRun) return;
    if (moves.length > 0) await carryOut(client, moves, options);
    // The leads of the others may have strayed as well.
    if (options.wait) await elect(client, "preferred", partitions);
  });
}
