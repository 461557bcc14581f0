/** What the brokers' own settings say about a site: its name, which topics are not the operator's, and who is unrestricted. */
import { patterns } from "../../broker/config/value_types.ts";
import { ADMIN } from "../../broker/metadata/records.ts";
import { OPERATIONS } from "../../protocol/acl.ts";
import type { Client } from "../../protocol/client/client.ts";
import { accepted, errorOf } from "../../protocol/client/refusals.ts";
import { ErrorCode, type KafkaError } from "../../protocol/errors.ts";
import { describeClusterApi } from "../../protocol/messages/describe_cluster.ts";
import { brokerResource, describeConfigs } from "../configs/resources.ts";
import type { Located, Mistakes } from "./mistakes.ts";

type BrokerSettings = ReadonlyMap<string, string | null>;

export class SiteFacts {
  #downlinkPatterns?: RegExp[];

  private constructor(
    private readonly client: Client,
    /** Of every broker that runs, since they need not all have the uplink's settings. */
    private readonly brokers: readonly BrokerSettings[],
    private readonly refusal?: KafkaError,
  ) {}

  /** A user who may not see the settings can still look after its own topics. */
  static async read(client: Client): Promise<SiteFacts> {
    const { brokers } = await client.metadata([]);
    const described = await Promise.all(brokers.map(({ nodeId }) => describeConfigs(client, [brokerResource(nodeId)])));
    const denied = described.flat().find(({ errorCode }) => errorCode === ErrorCode.ClusterAuthorizationFailed);
    if (denied) return new SiteFacts(client, [], errorOf(denied));
    return new SiteFacts(
      client,
      described.flat().map(accepted).map(({ configs }) => new Map(configs.map(({ name, value }) => [name, value]))),
    );
  }

  /** For work that would go wrong without the settings. */
  require(): void {
    if (this.refusal) throw this.refusal;
  }

  setting(name: string): string | undefined {
    return this.#values(name)[0];
  }

  /** Also before the copy is made, when a local topic would be in its way. */
  isForDownlink(topic: string): boolean {
    this.#downlinkPatterns ??= this.#values("downlink.topics").flatMap((text) => patterns.schema.parse(text))
      .map((pattern) => new RegExp(`^(?:${pattern})$`));
    return this.#downlinkPatterns.some((pattern) => pattern.test(topic));
  }

  /** Such a topic is neither exported nor pruned. Names with two underscores are for programs' own use, by convention. */
  isKeptByBroker(topic: string): boolean {
    return topic.startsWith("__") || this.#values("uplink.dead.letter.topic").includes(topic);
  }

  /** Who applies, unless no ACL binds them, or only a certificate says who they are. */
  get restrictedPrincipal(): string | undefined {
    const { credentials, tls } = this.client.options;
    if (credentials?.name === ADMIN || (!credentials && tls?.key)) return undefined;
    const principal = `User:${credentials?.name ?? "ANONYMOUS"}`;
    const superUsers = this.setting("super.users")?.split(";").map((name) => name.trim());
    return superUsers?.includes(principal) ? undefined : principal;
  }

  /** Changes of users and ACLs cannot be tried out as others can. */
  async requireAlter(where: Located, mistakes: Mistakes): Promise<void> {
    const request = { includeClusterAuthorizedOperations: true };
    const { clusterAuthorizedOperations } = accepted(await (await this.client.any()).call(describeClusterApi, request));
    if (clusterAuthorizedOperations & 1 << OPERATIONS.Alter) return;
    mistakes.add(where, "Users and ACLs need the permission Alter on the cluster; log in as another --user");
  }

  #values(name: string): string[] {
    return this.brokers.flatMap((settings) => settings.get(name) || []);
  }
}
