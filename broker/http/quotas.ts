/** Quotas over HTTP. They count the bytes of bodies, at the node that the client talks to, wherever the records are stored. */
import type { Account } from "../access/quotas.ts";
import type { QuotaKey } from "../metadata/records.ts";
import { HttpCode, HttpError } from "./errors.ts";
import type { Context } from "./route.ts";

const DEFAULT_CLIENT_ID = "http";

export function accountOf({ services, access, request }: Pick<Context, "services" | "access" | "request">): Account {
  return services.quotas.accountOf(access.principal, request.headers.get("client-id") || DEFAULT_CLIENT_ID);
}

export class OverQuotaError extends HttpError {
  constructor(key: QuotaKey, readonly retryAfterSeconds: number) {
    super(HttpCode.OverQuota, `This client has used up its ${key}; try again in ${retryAfterSeconds} s`);
  }
}

/** Call before anything is stored or read. */
export function refuseIfOverQuota(account: Account, key: QuotaKey): void {
  const delayMs = account.charge(key, 0);
  if (delayMs > 0) throw new OverQuotaError(key, Math.ceil(delayMs / 1000));
}

/** A body that is being stored cannot be refused any more, so it is taken at the client's rate. */
export async function* paced(
  chunks: AsyncIterable<Uint8Array>,
  { account, services }: Pick<Context, "account" | "services">,
): AsyncGenerator<Uint8Array> {
  let delayMs = 0;
  for await (const chunk of chunks) {
    if (delayMs > 0) await account.wait("producer_byte_rate", services.router.closed);
    delayMs = account.charge("producer_byte_rate", chunk.length);
    yield chunk;
  }
}
