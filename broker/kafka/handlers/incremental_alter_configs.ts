import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { alterResources } from "../../config/mod.ts";
import { handler } from "../handler.ts";

export const incrementalAlterConfigs = handler(incrementalAlterConfigsApi, {
  each: { topic: "AlterConfigs", cluster: "AlterConfigs" },
}, async (request, services, { permit }) => ({
  responses: await alterResources(request, services, { replace: false, permit }),
}));
