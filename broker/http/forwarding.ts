/**
 * What a reverse proxy says about the client. Anyone can send these headers, so they count only from an address in
 * `http.proxy.addresses`, and only the family in `http.proxy.headers`: a proxy passes the other on as the client wrote it.
 */
import { BlockList, isIP } from "node:net";
import { quote } from "../../protocol/errors.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { HttpCode, HttpError } from "./errors.ts";

/** For a client whose address the proxy withholds. It must not pass for the proxy, which may be on loopback. */
const UNKNOWN_CLIENT = "unknown";
const AUTHORITY = /^([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?$/i;
const PREFIX = /^(\/[\w.~%!$&'()*+=:@-]+)*$/;
const PAIR = /\s*([\w-]+)=(?:"([^"\\]*)"|([^\s";]*))\s*(?:;|$)/gy;

export interface Forwarded {
  /** The client's address. */
  readonly client: string;
  /** Where the client finds the broker, with any prefix as its path. */
  readonly url: URL;
}

/** What one proxy says of the request that it received. */
interface Hop {
  readonly for?: string;
  readonly host?: string;
  readonly proto?: string;
  readonly port?: string;
}

export class TrustedProxies {
  readonly #networks?: BlockList;
  readonly #hopsIn: (headers: Headers) => Hop[];

  constructor({ settings }: BrokerConfig) {
    this.#hopsIn = settings["http.proxy.headers"] === "forwarded" ? standardHopsIn : customaryHopsIn;
    for (const network of settings["http.proxy.addresses"] ?? []) {
      const [address, bits] = network.split("/");
      this.#networks ??= new BlockList();
      if (bits) this.#networks.addSubnet(address, Number(bits), familyOf(address));
      else this.#networks.addAddress(address, familyOf(address));
    }
  }

  /** Undefined unless `peer` is a trusted proxy. Throws an `HttpError` if what that says makes no URL. */
  forwardedBy(peer: string, { headers, url }: Request): Forwarded | undefined {
    if (!this.#trusts(peer)) return undefined;
    // Each proxy appends, so all that comes before the last stranger is that stranger's own invention.
    const hops = this.#hopsIn(headers);
    const hop = hops.findLast((hop, at) => at === 0 || !this.#trusts(addressIn(hop.for ?? ""))) ?? {};
    const direct = new URL(url);
    return { client: hop.for === undefined ? peer : addressIn(hop.for), url: urlOf(hop, direct, headers) };
  }

  #trusts(address: string): boolean {
    return this.#networks !== undefined && isIP(address) !== 0 && this.#networks.check(address, familyOf(address));
  }
}

/** RFC 7239. No value that is used has a comma, so a quote that the client leaves open cannot swallow the proxy's part. */
function standardHopsIn(headers: Headers): Hop[] {
  return itemsOf(headers, "forwarded").map((element) => {
    const pairs = new Map(
      element.matchAll(PAIR).map(([, name, quoted, plain]) => [name.toLowerCase(), quoted ?? plain]),
    );
    return { for: pairs.get("for"), host: pairs.get("host"), proto: pairs.get("proto") };
  });
}

/** The lists are aligned at their ends. A proxy may also pass a value on without adding its own. */
function customaryHopsIn(headers: Headers): Hop[] {
  const lists = ["for", "host", "proto", "port"].map((name) => itemsOf(headers, `x-forwarded-${name}`));
  const length = Math.max(1, lists[0].length);
  return Array.from({ length }, (_, at) => {
    const [client, host, proto, port] = lists.map((items) => items.at(Math.max(0, items.length - length + at)));
    return { for: client, host, proto, port };
  });
}

function itemsOf(headers: Headers, name: string): string[] {
  return headers.get(name)?.split(",").map((item) => item.trim()).filter(Boolean) ?? [];
}

/** In the form that a socket gives, so that ACLs match and one client has one count of failed logins. */
function addressIn(node: string): string {
  const address = (/^\[(.*)\](:.*)?$/.exec(node) ?? /^([^:]*):[^:]*$/.exec(node))?.[1] ?? node;
  const plain = address.replace(/^::ffff:(?=\d+\.)/i, "");
  if (isIP(plain) === 4) return plain;
  return (isIP(plain) === 6 && URL.parse(`http://[${plain}]`)?.hostname.slice(1, -1)) || UNKNOWN_CLIENT;
}

function urlOf(hop: Hop, direct: URL, headers: Headers): URL {
  const { host = direct.host, proto = direct.protocol.slice(0, -1), port } = hop;
  const authority = port && !/:\d+$/.test(host) ? `${host}:${port}` : host;
  const prefix = prefixIn(headers, direct.pathname);
  const text = `${proto}://${authority}${prefix}`;
  const url = /^https?$/i.test(proto) && AUTHORITY.test(authority) && PREFIX.test(prefix) && URL.parse(text);
  if (url) return url;
  throw new HttpError(HttpCode.BadRequest, `The proxy's headers give ${quote(text)}, which is not an HTTP address`);
}

/** Strimzi's `X-Forwarded-Path` is the whole path that the client asked for. */
function prefixIn(headers: Headers, path: string): string {
  const whole = headers.get("x-forwarded-path") ?? "";
  const before = whole.endsWith(path) ? whole.slice(0, -path.length) : "";
  return (headers.get("x-forwarded-prefix") ?? before).replace(/\/$/, "");
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return address.includes(":") ? "ipv6" : "ipv4";
}
