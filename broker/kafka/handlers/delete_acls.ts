import { toWire } from "../../../protocol/acl.ts";
import { ErrorCode, errorFields, KafkaError, NO_ERROR } from "../../../protocol/errors.ts";
import { deleteAclsApi } from "../../../protocol/messages/delete_acls.ts";
import { isKnownToKafka, matches } from "../../metadata/acl_filter.ts";
import { handler } from "../handler.ts";
import { requireEnforcement } from "../../security/guard.ts";

/** Filters are limited in number because each is tried against every ACL. */
const MAX_FILTERS = 1000;
const UNKNOWN_CODE = {
  errorCode: ErrorCode.InvalidRequest,
  errorMessage: "The filter has a number that names nothing",
};

export const deleteAcls = handler(
  deleteAclsApi,
  { each: { cluster: "Alter" } },
  async ({ filters }, services, { permit }) => {
    try {
      permit.require("cluster");
      requireEnforcement(services.guard);
      if (filters.length > MAX_FILTERS) {
        throw new KafkaError(
          ErrorCode.InvalidRequest,
          `Send at most ${MAX_FILTERS} filters`,
        );
      }
      const records = await services.metadata.submit({ kind: "deleteAcls", filters });
      const removed = records.flatMap((record) => record.kind === "acls" ? record.removed : []);
      const byFilter = Map.groupBy(removed, (acl) => filters.find((filter) => matches(filter, acl)));
      return {
        filterResults: filters.map((filter) => ({
          ...isKnownToKafka(filter) ? NO_ERROR : UNKNOWN_CODE,
          matchingAcls: byFilter.get(filter)?.map((acl) => ({ ...NO_ERROR, ...toWire(acl) })) ?? [],
        })),
      };
    } catch (error) {
      return { filterResults: filters.map(() => ({ ...errorFields(error), matchingAcls: [] })) };
    }
  },
);
