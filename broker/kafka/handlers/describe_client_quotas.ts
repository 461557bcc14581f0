/** There are no quotas, and none can be set. `kafka-configs` asks for them before it describes a user. */
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeClientQuotasApi } from "../../../protocol/messages/describe_client_quotas.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../needs.ts";

export const describeClientQuotas = handler(
  describeClientQuotasApi,
  onCluster("DescribeConfigs"),
  () => ({ errorCode: ErrorCode.None, errorMessage: null, entries: [] }),
);
