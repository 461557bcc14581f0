import type { Address, Logger } from "../mod.ts";

export function discoverByMdns(
  _cluster: string,
  _own: Address,
  _onFound: (address: Address) => void,
  _logger: Logger,
): Disposable {
  throw new Error("not yet");
}
