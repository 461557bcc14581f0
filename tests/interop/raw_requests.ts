/** Requests to a real broker, without a client library. */
import assert from "node:assert/strict";
import { denoHost } from "../../host/deno/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { Client } from "../support/client.ts";
import { silentLogger } from "../support/real.ts";
import { eventually } from "./broker.ts";

export function connect({ bootstrapServers }) {
  const [host, port] = bootstrapServers.split(":");
  return Client.connect(denoHost(silentLogger), { host, port: Number(port) });
}

/** Repeats a request while its coordinator is loading, or busy with the last transaction. */
export function succeed(request) {
  return eventually(async () => {
    const response = await request();
    assert.equal(response.errorCode, ErrorCode.None);
    return response;
  });
}
