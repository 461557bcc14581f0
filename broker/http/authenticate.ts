/** Basic authentication, and the defences against cross-site requests and DNS rebinding. */
import { isIP } from "node:net";
import { quote } from "../../protocol/errors.ts";
import { type BrokerConfig, isLoopback } from "../config/mod.ts";
import type { Access } from "../security/access.ts";
import { ANONYMOUS, type Guard } from "../security/guard.ts";
import { HttpCode, HttpError } from "./errors.ts";
import type { Forwarded } from "./forwarding.ts";

const BASIC = /^Basic +((?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?)$/i;
/** Spares most requests the parsing of their URL. */
const USUAL_ORIGIN = /^https?:\/\/(localhost|127\.0\.0\.1):\d+\//;

/** Throws an `HttpError` or a `KafkaError`. */
export function authenticate(
  request: Request,
  peer: string,
  forwarded: Forwarded | undefined,
  { config, guard, isReady }: { config: BrokerConfig; guard: Guard; isReady: boolean },
): Access {
  const host = forwarded?.client ?? peer;
  if (!isLinkToConsole(request)) refuseOtherSites(request, forwarded);
  if (!guard.isOn) {
    // Both names count, since a page that has rebound its own name can add any header to its requests.
    if (forwarded || isLoopback(peer)) refuseForeignName(request.url, config);
    if (forwarded) refuseForeignName(forwarded.url.href, config);
    if (forwarded && !isLoopback(host) && !config.settings["allow.anonymous"]) throw notOpenError();
    return guard.accessOf(ANONYMOUS, host);
  }
  const [, encoded = ""] = BASIC.exec(request.headers.get("authorization") ?? "") ?? [];
  const [, name, password] = /^([^:]+):(.+)$/s.exec(new TextDecoder().decode(Uint8Array.fromBase64(encoded))) ?? [];
  if (!name) {
    throw new HttpError(HttpCode.Unauthenticated, "This broker needs a login; with curl, add -u NAME:PASSWORD");
  }
  if (isReady) return guard.accessByPassword(name, password, host);
  guard.logInAsConfiguredAdmin(name, password, host);
  return guard.accessOf(name, host);
}

/** The page holds no data and does nothing by being opened, and the site that links to it cannot look inside. */
function isLinkToConsole({ method, headers, url }: Request): boolean {
  return method === "GET" && headers.get("sec-fetch-mode") === "navigate" &&
    headers.get("sec-fetch-dest") === "document" && new URL(url).pathname === "/";
}

/** Cross-site request forgery: a browser sends what any page asks it to, with the passwords that it remembers. */
function refuseOtherSites({ headers, url }: Request, forwarded: Forwarded | undefined): void {
  const origin = headers.get("origin");
  const isForeign = origin === null
    ? ["cross-site", "same-site"].includes(headers.get("sec-fetch-site") ?? "")
    : !isSameSite(URL.parse(origin), forwarded?.url ?? new URL(url));
  if (isForeign) throw new HttpError(HttpCode.Forbidden, "Pages of other sites may not use this broker");
}

/** A page may have HTTPS where the broker knows of none, from a proxy that does not say so. The reverse is another site. */
function isSameSite(page: URL | null, broker: URL): boolean {
  return page?.host === broker.host && (page.protocol === "https:" || broker.protocol === "http:");
}

/** A proxy must not open a broker by accident, any more than `host` may. */
function notOpenError(): HttpError {
  return new HttpError(
    HttpCode.Forbidden,
    "This broker has no logins, and so serves only its own machine; start it with admin.password or allow.anonymous",
  );
}

/** DNS rebinding: a site can point its own name at 127.0.0.1, so only names that no public site can have are accepted. */
function refuseForeignName(url: string, { listeners, settings }: BrokerConfig): void {
  if (USUAL_ORIGIN.test(url)) return;
  const { hostname } = new URL(url);
  const isLocal = isIP(hostname) || !hostname.includes(".") || /\.(localhost|local)$/.test(hostname);
  if (isLocal || settings["http.allowed.hosts"]?.includes(hostname)) return;
  if (listeners.some(({ bind, advertised }) => [bind.host, advertised?.host].includes(hostname))) return;
  throw new HttpError(
    HttpCode.Forbidden,
    `Host is ${quote(hostname)}; from this machine, ask for localhost, or add the name to http.allowed.hosts`,
  );
}
