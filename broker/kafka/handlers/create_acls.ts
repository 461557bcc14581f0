import type { Acl } from "../../../protocol/acl.ts";
import { errorFields, KafkaError, NO_ERROR } from "../../../protocol/errors.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { handler } from "../handler.ts";
import { checkAcl } from "../../security/acceptable.ts";
import { requireEnforcement } from "../../security/guard.ts";

export const createAcls = handler(
  createAclsApi,
  { each: { cluster: "Alter" } },
  async (request, services, { permit }) => {
    const checked = request.creations.map((creation) =>
      checkAcl({ ...creation, patternType: creation.resourcePatternType })
    );
    try {
      permit.require("cluster");
      requireEnforcement(services.guard);
      await services.metadata.submit({
        kind: "createAcls",
        acls: checked.filter((acl): acl is Acl => "principal" in acl),
      });
      return { results: checked.map((acl) => acl instanceof KafkaError ? errorFields(acl) : NO_ERROR) };
    } catch (error) {
      return { results: checked.map(() => errorFields(error)) };
    }
  },
);
