import type { Address } from "../mod.ts";
import type { DnsRecord, Question, Service } from "./mdns_records.ts";

const GROUP = "224.0.0.251";
const FIRST_ROUND_MS = 1000;
/** Two rounds a minute, so that a lost packet or two do not make a node forget another. */
const LONGEST_ROUND_MS = 30_000;
const ANSWER_INTERVAL_MS = 1000;

/** One IPv4 address of this machine. */
export interface Attachment {
  readonly address: string;
  readonly netmask: string;
}

interface Packet {
  readonly type: "query" | "response";
  readonly questions: readonly Question[];
  readonly answers: readonly DnsRecord[];
  readonly additionals: readonly DnsRecord[];
}

/** What is used of multicast-dns, which comes without types. */
export type OpenSocket = (options: { interface: string; bind: string }) => {
  on(event: "ready", listener: () => void): void;
  on(event: "error" | "warning", listener: (error: Error) => void): void;
  on(event: "packet", listener: (packet: Packet, source: { address: string }) => void): void;
  query(questions: Question[], onSent: (error?: Error) => void): void;
  respond(answers: DnsRecord[], onSent: (error?: Error) => void): void;
  destroy(): void;
};

/** Announces a service from one address, and listens for its like on that address's subnet. */
export class Beacon implements Disposable {
  /** Why this beacon is of no more use. A new one may fare better. */
  failure?: unknown;
  readonly #socket: ReturnType<OpenSocket>;
  #state: "opening" | "open" | "closed" = "opening";
  #nextRound?: ReturnType<typeof setTimeout>;
  #nextAnswer?: ReturnType<typeof setTimeout>;
  #answeredMs = -Infinity;

  constructor(
    openSocket: OpenSocket,
    private readonly attachment: Attachment,
    private readonly service: Service,
    private readonly onFound: (address: Address) => void,
  ) {
    // Bound to the group, it takes no unicast packet away from another responder on the same port.
    this.#socket = openSocket({ interface: attachment.address, bind: GROUP });
    this.#socket.on("error", this.#noteFailure);
    // A warning is a failure to join the group at first, and after that a packet that is not DNS.
    this.#socket.on("warning", (error) => this.#state === "opening" && this.#noteFailure(error));
    this.#socket.on("packet", (packet, source) => this.#receive(packet, source.address));
    this.#socket.on("ready", () => {
      // Without its interface set, the socket would send by the default route.
      if (this.#state !== "opening" || this.failure) return;
      this.#state = "open";
      this.#round(FIRST_ROUND_MS);
    });
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#nextRound);
    clearTimeout(this.#nextAnswer);
    const close = () => this.#socket.destroy();
    if (this.#state === "open") this.#socket.respond(this.service.farewell(this.attachment.address), close);
    else close();
    this.#state = "closed";
  }

  #round(delayMs: number): void {
    this.#announce();
    this.#socket.query([this.service.question], this.#noteFailure);
    this.#nextRound = setTimeout(() => this.#round(Math.min(2 * delayMs, LONGEST_ROUND_MS)), delayMs);
  }

  /** However many ask, they share one answer a second. */
  #announce(): void {
    this.#nextAnswer ??= setTimeout(() => {
      this.#nextAnswer = undefined;
      this.#answeredMs = performance.now();
      this.#socket.respond(this.service.announcement(this.attachment.address), this.#noteFailure);
    }, Math.max(0, this.#answeredMs + ANSWER_INTERVAL_MS - performance.now()));
  }

  #receive({ type, questions, answers, additionals }: Packet, source: string): void {
    // Linux gives every socket the group's packets from every interface.
    if (this.#state !== "open" || !isOnSubnet(source, this.attachment)) return;
    if (type === "response") {
      const peer = this.service.peerIn([...answers, ...additionals], source);
      if (peer) this.onFound(peer);
    } else if (questions.some((question) => this.service.answers(question))) {
      this.#announce();
    }
  }

  readonly #noteFailure = (error?: Error): void => {
    if (error) this.failure ??= error;
  };
}

export function isOnSubnet(host: string, { address, netmask }: Attachment): boolean {
  const bits = (dotted: string) => dotted.split(".").reduce((high, byte) => high << 8 | Number(byte), 0);
  return ((bits(host) ^ bits(address)) & bits(netmask)) === 0;
}
