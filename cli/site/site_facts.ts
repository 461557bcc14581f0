/** What the brokers' own settings say about a site: its name, which topics are not the operator's, and who is unrestricted. */
import { patterns } from "../../broker/config/value_types.ts";
import { ADMIN } from "../../broker/metadata/records.ts";
import { OPERATIONS } from "../../protocol/acl.ts";
import type { Client } from "../../protocol/client/client.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { describeClusterApi } from "../../protocol/messages/describe_cluster.ts";
import { brokerResource, describeConfigs } from "../configs/resources.ts";
import type { Located, Mistakes } from "./mistakes.ts";

type BrokerSettings = ReadonlyMap<string, string | null>;

export class SiteFacts {
  readonly #patterns = new Map<string, RegExp[]>();

  private constructor(
    private readonly client: Client,
    /** Of every broker that runs, since they need not all have the uplink's settings. */
    private readonly brokers: readonly BrokerSettings[],
    private readonly refusal?: KafkaError,
  ) {}

  /** Much can be done without them: by a user who may not see settings, or with a broker that cannot be reached. */
  static async read(client: Client): Promise<SiteFacts> {
    const answers = await Promise.all((await client.metadata([])).brokers.map(async ({ nodeId }) => {
      try {
        const { configs } = accepted((await describeConfigs(client, [brokerResource(nodeId)]))[0]);
        return new Map(configs.map(({ name, value }) => [name, value]));
      } catch (error) {
        if (error instanceof KafkaError) return error;
        throw error;
      }
    }));
    const brokers = answers.filter((answer) => answer instanceof Map);
    return new SiteFacts(client, brokers, answers.find((answer) => answer instanceof KafkaError));
  }

  /** For work that would go wrong without the settings. */
  require(): void {
    if (this.refusal) throw this.refusal;
  }

  setting(name: string): string | undefined {
    return this.#values(name)[0];
  }

  isNamedIn(setting: "uplink.topics" | "downlink.topics", topic: string): boolean {
    const compile = () =>
      this.#values(setting).map((text) => new RegExp(`^(?:${patterns.schema.parse(text).join("|")})$`));
    return this.#patterns.getOrInsertComputed(setting, compile).some((pattern) => pattern.test(topic));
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
