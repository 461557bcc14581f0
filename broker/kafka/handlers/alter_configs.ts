import { alterConfigsApi } from "../../../protocol/messages/alter_configs.ts";
import { alterResources } from "../../config/mod.ts";
import { handler } from "../handler.ts";

export const alterConfigs = handler(alterConfigsApi, async (request, services) => ({
  responses: await alterResources(request, services, { replace: true }),
}));
