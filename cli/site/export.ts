import { Document, isScalar, visit } from "yaml";
import { ADMIN } from "../../broker/metadata/records.ts";
import { withClient } from "../connect.ts";
import type { ConnectionOptions } from "../options.ts";
import { print } from "../print.ts";
import { rulesFor } from "./acl_rules.ts";
import { aclsIfEnforced } from "./acls.ts";
import {
  type Configs,
  describeClientQuotas,
  describeClusterConfigs,
  describeTopics,
  describeUsers,
} from "./description.ts";
import { SiteFacts } from "./site_facts.ts";
import { escapeVariables } from "./values.ts";

/** Every YAML reader takes these as they are. All else goes in quotes. */
const PLAIN = /^(?!(null|y|n|yes|no|on|off)$)([a-z_][\w.-]*|-?[1-9]\d*|0|0\.\d+)$/i;

export function exportSite(options: ConnectionOptions): Promise<void> {
  return withClient(options, "export the site", async (client) => {
    const facts = await SiteFacts.read(client);
    facts.require();
    // The default follows the number of nodes, so a file without it suits sites of any size.
    const defaultFactor = Number(facts.setting("default.replication.factor"));
    const topics = (await describeTopics(client, (name) => !facts.isKeptByBroker(name))).filter((
      { isCopy, holdsDeadLetters },
    ) => !isCopy && !holdsDeadLetters);
    const users = [...(await describeUsers(client)).keys()].filter((name) => name !== ADMIN).sort();
    const acls = await aclsIfEnforced(client);
    const quotas = Map.groupBy(await describeClientQuotas(client), (row) => JSON.stringify([row.user, row.clientId]));
    print(yamlFor({
      topics: new Map(topics.map(({ name, partitions, replicationFactor, configs }) => [name, {
        partitions,
        ...replicationFactor !== defaultFactor && { "replication-factor": replicationFactor },
        ...configs.size > 0 && { configs: sorted(configs) },
      }])),
      configs: sorted(await describeClusterConfigs(client)),
      users: new Map(users.map((name) => [name, {}])),
      ...acls && { acls: rulesFor(acls) },
      quotas: [...quotas.keys()].sort().map((key) => quotas.get(key)!).map((rates) => ({
        user: rates[0].user ?? undefined,
        client: rates[0].clientId ?? undefined,
        ...Object.fromEntries(rates.map(({ name, value }) => [name, value])),
      })),
    }));
  });
}

function sorted(configs: Configs): Configs {
  return new Map([...configs].sort(([a], [b]) => a < b ? -1 : 1));
}

function yamlFor(site: object): string[] {
  const asText = (_key: unknown, value: unknown) => ["number", "boolean"].includes(typeof value) ? `${value}` : value;
  const document = new Document(site, asText, { schema: "failsafe", aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, scalar) {
      scalar.value = escapeVariables(String(scalar.value));
      scalar.type = PLAIN.test(scalar.value as string) ? "PLAIN" : "QUOTE_DOUBLE";
    },
    Seq(_key, list) {
      list.flow = list.items.every(isScalar);
    },
  });
  document.commentBefore =
    " Passwords cannot be read back. Where a user is new, give it a password or a password-file.";
  const text = document.toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true });
  return [...text.trimEnd().split("\n"), "..."];
}
