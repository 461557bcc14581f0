/** Addresses, and the limits on connections and requests. */
import {
  addressCount,
  boolean,
  host,
  int,
  listenerUrl,
  listOf,
  long,
  network,
  oneOf,
  port,
  protocolMapping,
} from "../value_types.ts";
import { type Definitions, MIB, MINUTE_MS } from "./definition.ts";

export const NETWORK_SETTINGS = {
  "host": {
    type: host,
    default: "127.0.0.1",
    description:
      "The address on which Kafka and HTTP listen. Beyond loopback it needs admin.password or allow.anonymous.",
  },
  "allow.anonymous": {
    type: boolean,
    default: false,
    description: "Confirms that anyone who can reach host may read, write and delete everything.",
  },
  "port": {
    type: port,
    default: 9092,
    description: "The Kafka port. 0 means any free port.",
  },
  "http.port": {
    type: port,
    default: null,
    description: "The HTTP port. Unset, it is 1010 below the Kafka port, or 8082 if that would be under 1024. " +
      "It follows a Kafka port of 0 as 0.",
  },
  "http.proxy.addresses": {
    type: listOf(network),
    default: null,
    description: "The reverse proxies that are believed about a client's address and the URL that it asked for.",
  },
  "http.proxy.headers": {
    type: oneOf(["x-forwarded", "forwarded"]),
    default: "x-forwarded",
    description: "Which headers the proxies in http.proxy.addresses set. The other kind is ignored.",
  },
  "http.allowed.hosts": {
    type: listOf(host),
    default: null,
    description: "More names by which HTTP clients may ask for a broker without logins. One with logins takes any.",
  },
  "listeners": {
    type: listOf(listenerUrl),
    default: null,
    description: "Where Kafka clients connect, in place of host and port. An empty host means every IPv4 address.",
  },
  "advertised.listeners": {
    type: listOf(listenerUrl),
    default: null,
    description: "The address that clients are told to use for each listener. Unset, it is the one that they reached.",
  },
  "listener.security.protocol.map": {
    type: listOf(protocolMapping),
    default: null,
    description: "The protocol of each listener that is not named after its protocol.",
  },
  "host.name": {
    type: host,
    default: null,
    description: "The older form of the host in listeners.",
  },
  "advertised.host.name": {
    type: host,
    default: null,
    description: "The older form of the host in advertised.listeners.",
  },
  "advertised.port": {
    type: port,
    default: null,
    description: "The older form of the port in advertised.listeners.",
  },
  "socket.request.max.bytes": {
    type: int(1),
    default: 100 * MIB,
    description: "The largest request. Unset, it grows to 1 MiB above the message.max.bytes given at start-up.",
  },
  "fetch.max.bytes": {
    type: int(1024),
    default: 55 * MIB,
    description: "The most that one fetch returns, except that its first batch is always whole.",
  },
  "max.connections": {
    type: int(1),
    default: 12_000,
    description: "The most Kafka connections, over all listeners. memory.max.bytes may allow fewer.",
  },
  "max.connections.per.ip": {
    type: int(0),
    default: 6000,
    description: "The most Kafka connections from one address.",
  },
  "max.connections.per.ip.overrides": {
    type: listOf(addressCount),
    default: null,
    description: "Addresses that have a limit of their own, as in `10.0.0.7:100,[::1]:9000`.",
  },
  "connections.max.idle.ms": {
    type: long(-1),
    default: 10 * MINUTE_MS,
    description: "How long a connection may stay silent before it is closed. 0 or -1 means for ever.",
  },
} as const satisfies Definitions;
