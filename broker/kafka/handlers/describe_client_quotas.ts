/** There are no quotas, and none can be set. `kafka-configs` asks for them before it describes a user. */
import { ErrorCode, NO_ERROR, quote } from "../../../protocol/errors.ts";
import { describeClientQuotasApi } from "../../../protocol/messages/describe_client_quotas.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../../security/needs.ts";

const ENTITY_TYPES = ["user", "client-id", "ip"];
/** The match types are an exact name (0), the default entity (1) and any name (2). */
const MATCH_TYPES = [0, 1, 2];

export const describeClientQuotas = handler(
  describeClientQuotasApi,
  { ...onCluster("DescribeConfigs"), refusal: () => ({ entries: null }) },
  ({ components }) => {
    for (const { entityType, matchType } of components) {
      if (!MATCH_TYPES.includes(matchType)) {
        return {
          errorCode: ErrorCode.InvalidRequest,
          errorMessage: `There is no match type ${matchType}`,
          entries: null,
        };
      }
      if (!ENTITY_TYPES.includes(entityType)) {
        const errorMessage = `There is no entity type ${quote(entityType)}`;
        return { errorCode: ErrorCode.UnsupportedVersion, errorMessage, entries: null };
      }
    }
    return { ...NO_ERROR, entries: [] };
  },
);
