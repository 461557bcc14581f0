import type { Client } from "../../protocol/client/client.ts";
import { inOrder, nameOf, nested, type TopicPartition } from "../../protocol/client/partitions.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { electLeadersApi } from "../../protocol/messages/elect_leaders.ts";
import { ADMIN_TIMEOUT_MS, withClient } from "../connect.ts";
import { requireConsent } from "../consent.ts";
import type { ConnectionOptions, OutputOptions, TopicOptions } from "../options.ts";
import { printRows } from "../print.ts";
import { partitionsNamed } from "../selection.ts";
import { count } from "../wording.ts";

/** In the order of Kafka's numbers. */
const ELECTIONS = ["preferred", "unclean"] as const;

type Election = typeof ELECTIONS[number];
type Outcome = TopicPartition & { errorCode: number; errorMessage: string | null };

interface Options extends ConnectionOptions, OutputOptions, TopicOptions {
  readonly partition?: number;
  readonly electionType?: Election;
  readonly yes?: boolean;
}

export function electLeaders(options: Options): Promise<void> {
  const { electionType = "preferred" } = options;
  return withClient(options, "elect leaders", async (client) => {
    const partitions = (await partitionsNamed(client, options.topic, options.partition))
      .filter(({ leaderId }) => electionType === "preferred" || leaderId < 0);
    if (electionType === "unclean" && partitions.length > 0) {
      const affected = count(partitions.length, "partition");
      requireConsent(`Let replicas that are behind lead ${affected}, and lose what they lack?`, options);
    }
    const outcomes = await elect(client, electionType, partitions);
    const rows = outcomes.map(({ topic, partition, errorCode }) => ({ topic, partition, elected: !errorCode }));
    printRows(rows, options, "No partition needs an election.");
    const lost = outcomes.find(({ errorCode }) => errorCode);
    if (lost) accepted({ ...lost, errorMessage: lost.errorMessage && `${nameOf(lost)}: ${lost.errorMessage}` });
  });
}

/** Returns the outcome for those that needed an election. */
export async function elect(client: Client, election: Election, among: readonly TopicPartition[]): Promise<Outcome[]> {
  if (among.length === 0) return [];
  const topicPartitions = nested(among, ({ partition }) => partition)
    .map(({ name, partitions }) => ({ topic: name, partitions }));
  const request = { electionType: ELECTIONS.indexOf(election), topicPartitions, timeoutMs: ADMIN_TIMEOUT_MS };
  const { replicaElectionResults } = await client.retry(async () =>
    accepted(await (await client.any()).call(electLeadersApi, request))
  );
  const outcomes = replicaElectionResults.flatMap(({ topic, partitionResult }) =>
    partitionResult.map((result) => ({ ...result, topic, partition: result.partitionId }))
  );
  return inOrder(outcomes.filter(({ errorCode }) => errorCode !== ErrorCode.ElectionNotNeeded));
}
