import type { Api, RequestInput, RequestOf, ResponseInput } from "../../protocol/api.ts";
import { decode, encode } from "../../protocol/schema.ts";
import type { Access } from "../security/access.ts";
import type { Services } from "../services.ts";
import type { Call, Handler } from "./handler.ts";
import { Permit } from "../security/needs.ts";

/** Runs a handler for a caller that has no Kafka connection. It must check each item, and never look at the session. */
export async function invoke<A extends Api>(
  { api, needs, handle }: Handler<A>,
  given: RequestInput<A>,
  services: Services,
  access: Access,
): Promise<ResponseInput<A>> {
  if (typeof needs !== "object" || needs.whole) throw new Error(`${api.name} does not check its items itself`);
  const version = api.maxVersion;
  // The round trip fills in the defaults.
  const bytes = encode(api.request, given as never, version, true);
  const request = decode(api.request, bytes, version, true) as RequestOf<A>;
  const call = { version, permit: new Permit(access, needs.each) } as Call;
  return await handle(request, services, call) as ResponseInput<A>;
}
