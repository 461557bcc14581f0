import { alterConfigsApi } from "../../../protocol/messages/alter_configs.ts";
import { alterResources } from "../../config/mod.ts";
import { handler } from "../handler.ts";

export const alterConfigs = handler(
  alterConfigsApi,
  { each: { topic: "AlterConfigs", cluster: "AlterConfigs" } },
  async (request, services, { permit }) => ({
    responses: await alterResources(request, services, { replace: true, permit }),
  }),
);
