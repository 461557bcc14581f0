import type { RequestOf } from "../../../protocol/api.ts";
import { ErrorCode, errorFields, KafkaError, NO_ERROR, quote } from "../../../protocol/errors.ts";
import { describeClientQuotasApi, Match } from "../../../protocol/messages/describe_client_quotas.ts";
import { handler } from "../handler.ts";
import { partsOf } from "../quota_entities.ts";
import { onCluster } from "../../security/needs.ts";

type Component = RequestOf<typeof describeClientQuotasApi>["components"][number];

/** No quota is for an ip, but tools ask. */
const ENTITY_TYPES = ["user", "client-id", "ip"];

export const describeClientQuotas = handler(
  describeClientQuotasApi,
  { ...onCluster("DescribeConfigs"), refusal: () => ({ entries: null }) },
  ({ components, strict }, { metadata }) => {
    const fault = faultIn(components);
    if (fault) return { ...errorFields(fault), entries: null };
    const entries = metadata.image.quotas.values()
      .map(({ entity, rates }) => ({
        entity: partsOf(entity),
        values: Object.entries(rates).map(([key, value]) => ({ key, value: value! })),
      }))
      .filter(({ entity }) =>
        (!strict || entity.length === components.length) &&
        components.every(({ entityType, matchType, match }) =>
          entity.some((part) =>
            part.entityType === entityType && (matchType === Match.Any || part.entityName === match)
          )
        )
      );
    return { ...NO_ERROR, entries: [...entries] };
  },
);

function faultIn(components: readonly Component[]): KafkaError | undefined {
  const invalid = (message: string) => new KafkaError(ErrorCode.InvalidRequest, message);
  const seen = new Set<string>();
  for (const { entityType, matchType, match } of components) {
    if (!(matchType in Match)) return invalid(`There is no match type ${matchType}`);
    if (!ENTITY_TYPES.includes(entityType)) {
      return new KafkaError(ErrorCode.UnsupportedVersion, `There is no entity type ${quote(entityType)}`);
    }
    if (seen.has(entityType)) return invalid(`The filter names ${entityType} twice`);
    if ((matchType === Match.Exact) !== (match !== null)) {
      return invalid("An exact match has a name, and no other does");
    }
    seen.add(entityType);
  }
}
