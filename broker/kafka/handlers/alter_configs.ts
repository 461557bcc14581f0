import { alterConfigsApi } from "../../../protocol/messages/alter_configs.ts";
import { ALTER_CONFIGS_PERMISSIONS, alterResources } from "../../admin/alter_configs.ts";
import { handler } from "../handler.ts";

export const alterConfigs = handler(
  alterConfigsApi,
  { each: ALTER_CONFIGS_PERMISSIONS },
  async ({ resources, validateOnly }, services, { permit }) => ({
    responses: await alterResources(services, permit.access, resources, { validateOnly, replace: true }),
  }),
);
