import { Serial, sleep } from "../../host/async.ts";
import { type Address, type Connection, errnoOf, formatAddress, type Host, messageOf } from "../../host/mod.ts";
import { type Api, frameRequest, readResponse, type RequestInput, type ResponseOf } from "../api.ts";
import { ErrorCode, KafkaError, quote } from "../errors.ts";
import { FrameReader, FrameSizeError, freeLoan, lendFreshBuffer } from "../frames.ts";
import { apiVersionsApi } from "../messages/api_versions.ts";
import { saslAuthenticateApi } from "../messages/sasl_authenticate.ts";
import { saslHandshakeApi } from "../messages/sasl_handshake.ts";
import { MalformedError } from "../reader.ts";
import type { ClientOptions } from "./options.ts";
import { accepted, DiagnosedError, type Diagnosis, parseErrorMessage } from "./refusals.ts";
import { authenticate, type Credentials } from "./sasl.ts";

export type ClientHost = Pick<Host, "network" | "clock" | "random">;

const CONNECT_TIMEOUT_MS = 5000;
const REQUEST_TIMEOUT_MS = 35_000;
const MAX_RESPONSE_BYTES = 256 * 1024 * 1024;
/** The first with feature levels. Every broker since Kafka 2.4 has it. */
const API_VERSIONS_VERSION = 3;
/** Of a session's lifetime. The rest is for requests that are still on their way over a slow link. */
const SHARE_BEFORE_NEXT_LOGIN = 0.5;

export interface CallOptions {
  /** For a request that means something else, or lacks a field, in later versions. */
  readonly maxVersion?: number;
  readonly timeoutMs?: number;
  /** Gives the buffer into which a large response is read, and of which its bytes are views. No other call may overlap. */
  readonly bufferFor?: (bytes: number) => Uint8Array;
  /** A larger response is not read. It closes the connection, and is a MessageTooLarge. */
  readonly maxResponseBytes?: number;
}

/** One socket to one broker. Calls may overlap. Whatever goes wrong with the socket is a NetworkException. */
export class BrokerConnection implements Disposable {
  isClosed = false;
  #offer?: ResponseOf<typeof apiVersionsApi>;
  #answerCount = 0;
  #lastId = 0;
  /** When the login is to be repeated, for a broker that limits a session's lifetime (KIP-368). */
  #nextLoginMs = Infinity;
  #loggingIn?: Promise<void>;
  #throttledUntilMs = -Infinity;
  readonly #closing = new AbortController();
  /** For the response that is being read. */
  #lend = lendFreshBuffer;
  readonly #frames: FrameReader;
  readonly #sends = new Serial();
  readonly #reads = new Serial();

  private constructor(
    private readonly host: ClientHost,
    private readonly socket: Connection,
    readonly address: Address,
    private readonly options: ClientOptions,
  ) {
    this.#frames = new FrameReader(socket, MAX_RESPONSE_BYTES, (bytes, arrived) => this.#lend(bytes, arrived));
  }

  /** Connects, agrees on versions and logs in. Throws a `KafkaError`. */
  static async open(host: ClientHost, address: Address, options: ClientOptions): Promise<BrokerConnection> {
    const socket = await host.network.connect(address, CONNECT_TIMEOUT_MS, options.tls).catch((error) => {
      throw cannot(ErrorCode.NetworkException, `reach ${formatAddress(address)}`, diagnose(error, options));
    });
    const connection = new BrokerConnection(host, socket, address, options);
    try {
      const software = { clientSoftwareName: "rivulet", clientSoftwareVersion: "1" };
      connection.#offer = accepted(
        await connection.#call(apiVersionsApi, software, API_VERSIONS_VERSION, CONNECT_TIMEOUT_MS),
      );
      if (options.credentials) await connection.#logIn(options.credentials);
      return connection;
    } catch (error) {
      connection[Symbol.dispose]();
      throw error;
    }
  }

  /** For how much longer the broker has asked for no requests, because of a quota (KIP-219). Calls wait for that. */
  get throttleMs(): number {
    return Math.max(0, this.#throttledUntilMs - this.host.clock.monotonicMs());
  }

  /** The newest that both sides speak, if there is one. */
  versionOf(api: Api, limit = api.maxVersion): number | undefined {
    const theirs = this.#offer!.apiKeys.find(({ apiKey }) => apiKey === api.key);
    const version = Math.min(limit, api.maxVersion, theirs?.maxVersion ?? -1);
    return theirs && version >= Math.max(api.minVersion, theirs.minVersion) ? version : undefined;
  }

  /** Requests leave in the order of the calls. */
  async call<A extends Api>(api: A, request: RequestInput<A>, options: CallOptions = {}): Promise<ResponseOf<A>> {
    if (this.#isLoginDue) await this.#logInAgain();
    return await this.#call(
      api,
      request,
      this.#require(api, options),
      options.timeoutMs ?? REQUEST_TIMEOUT_MS,
      options,
    );
  }

  /** For a request that gets no response. */
  async send<A extends Api>(api: A, request: RequestInput<A>, options: CallOptions = {}): Promise<void> {
    if (this.#isLoginDue) await this.#logInAgain();
    const { timeoutMs = REQUEST_TIMEOUT_MS } = options;
    let problem = "it closed the connection";
    using _timer = this.host.clock.after(timeoutMs + this.throttleMs, () => {
      problem = `it did not take the request in ${timeoutMs / 1000} s`;
      this[Symbol.dispose]();
    });
    await this.#send(api, request, this.#require(api, options)).sent;
    if (this.isClosed) throw this.#lost({ problem });
  }

  [Symbol.dispose](): void {
    this.isClosed = true;
    this.#closing.abort();
    this.socket.close();
  }

  #require(api: Api, { maxVersion }: CallOptions): number {
    const version = this.versionOf(api, maxVersion);
    if (version !== undefined) return version;
    throw new KafkaError(
      ErrorCode.UnsupportedVersion,
      `The broker at ${formatAddress(this.address)} does not support ${api.name}`,
    );
  }

  #send<A extends Api>(api: A, request: RequestInput<A>, version: number) {
    const header = { version, correlationId: ++this.#lastId, clientId: this.options.clientId };
    const parts = frameRequest(api, header, request);
    const send = async () => {
      if (this.throttleMs > 0) await sleep(this.host.clock, this.throttleMs, this.#closing.signal);
      await this.socket.send(parts);
    };
    return { header, sent: this.#sends.run(send).catch(() => this[Symbol.dispose]()) };
  }

  #call<A extends Api>(
    api: A,
    request: RequestInput<A>,
    version: number,
    timeoutMs: number,
    { bufferFor, maxResponseBytes }: CallOptions = {},
  ): Promise<ResponseOf<A>> {
    const { header } = this.#send(api, request, version);
    return this.#reads.run(async () => {
      let cause: Diagnosis = { problem: "it closed the connection", remedy: this.#likelyCause() };
      using _timer = this.host.clock.after(timeoutMs + this.throttleMs, () => {
        cause = { problem: `no answer came in ${timeoutMs / 1000} s` };
        this[Symbol.dispose]();
      });
      try {
        let lent: Uint8Array | undefined;
        this.#lend = (bytes) => freeLoan(lent = bufferFor?.(bytes) ?? new Uint8Array(bytes));
        this.#frames.limitFramesTo(Math.min(maxResponseBytes ?? Infinity, MAX_RESPONSE_BYTES));
        const frame = this.isClosed ? undefined : await this.#frames.read();
        if (frame) {
          this.#answerCount++;
          // The next read reuses any buffer but one that was lent for this frame.
          const response = readResponse(frame.buffer === lent?.buffer ? frame : frame.slice(), api, header);
          const { throttleTimeMs = 0 } = response as { throttleTimeMs?: number };
          if (throttleTimeMs > 0) this.#throttledUntilMs = this.host.clock.monotonicMs() + throttleTimeMs;
          return response;
        }
      } catch (error) {
        if (!(error instanceof MalformedError)) throw error;
        if (error instanceof FrameSizeError && maxResponseBytes && error.length > 0) {
          this[Symbol.dispose]();
          throw new KafkaError(ErrorCode.MessageTooLarge, error.message);
        }
        cause = { problem: "its answer is not Kafka's", remedy: this.#likelyCause() };
      }
      this[Symbol.dispose]();
      throw this.#lost(cause);
    });
  }

  /** A broker hangs up on the wrong protocol without a word, but how many requests it answered first hints at why. */
  #likelyCause(): string | undefined {
    const { tls, credentials, settingNames } = this.options;
    if (this.#answerCount === 0) {
      return tls
        ? "it may want a client certificate"
        : `it may speak TLS (${settingNames.tls}), be still starting, or not be a Kafka port`;
    }
    return this.#answerCount === 1 && !credentials ? `it probably wants a login (${settingNames.login})` : undefined;
  }

  #lost(cause: Diagnosis): KafkaError {
    return cannot(ErrorCode.NetworkException, `use the broker at ${formatAddress(this.address)}`, cause);
  }

  get #isLoginDue(): boolean {
    return this.#loggingIn !== undefined || this.host.clock.monotonicMs() >= this.#nextLoginMs;
  }

  /** All calls wait for the one promise, and so go on in their order. */
  #logInAgain(): Promise<void> {
    if (this.#loggingIn) return this.#loggingIn;
    this.#loggingIn = this.#logIn(this.options.credentials!);
    this.#loggingIn.then(() => this.#loggingIn = undefined, () => this[Symbol.dispose]());
    return this.#loggingIn;
  }

  async #logIn(credentials: Credentials): Promise<void> {
    const { mechanism, name, isOptional } = credentials;
    const refuse = (cause: Diagnosis) =>
      cannot(ErrorCode.SaslAuthenticationFailed, `log in at ${formatAddress(this.address)} as ${quote(name)}`, cause);
    const call = <A extends Api>(api: A, request: RequestInput<A>) =>
      this.#call(api, request, this.#require(api, {}), REQUEST_TIMEOUT_MS);
    const { errorCode, mechanisms } = await call(saslHandshakeApi, { mechanism });
    if (errorCode === ErrorCode.IllegalSaslState && isOptional) return;
    if (errorCode === ErrorCode.IllegalSaslState) {
      throw refuse({ problem: "that listener takes no login", remedy: "connect without one" });
    }
    if (errorCode) {
      throw refuse({
        problem: `it does not offer ${mechanism}`,
        remedy: `set sasl.mechanism to one of ${mechanisms.join(", ")}`,
      });
    }
    await authenticate(credentials, this.host.random, async (token) => {
      const sentMs = this.host.clock.monotonicMs();
      const response = await call(saslAuthenticateApi, { authBytes: new TextEncoder().encode(token) });
      if (response.errorCode) {
        throw refuse(parseErrorMessage(response.errorMessage ?? "the user name or the password is wrong"));
      }
      const { sessionLifetimeMs } = response;
      this.#nextLoginMs = sessionLifetimeMs > 0 ? sentMs + SHARE_BEFORE_NEXT_LOGIN * sessionLifetimeMs : Infinity;
      return new TextDecoder().decode(response.authBytes);
    });
  }
}

function cannot(code: ErrorCode, action: string, { problem, remedy }: Diagnosis): DiagnosedError {
  return new DiagnosedError(code, { problem: `Cannot ${action}: ${problem}`, remedy, namesAction: true });
}

/** Chooses the advice. For TLS it goes by the wording, since Deno gives those failures no code. */
function diagnose(error: unknown, { tls, settingNames }: ClientOptions): Diagnosis {
  if (errnoOf(error) === "ECONNREFUSED") {
    return { problem: "nothing listens there", remedy: `check that the broker runs, and ${settingNames.address}` };
  }
  const message = messageOf(error).replace(/ \(os error \d+\)$/, "");
  if (/certificate/i.test(message)) {
    return {
      problem: message,
      remedy: `check the CA certificate (${settingNames.ca}), and the name by which the broker is reached`,
    };
  }
  const isHandshake = tls && /handshake|corrupt message|eof|end of file|reset/i.test(message);
  return isHandshake
    ? {
      problem: `the TLS handshake failed (${message})`,
      remedy: `that port may be plain, so try ${settingNames.plain}`,
    }
    : { problem: message, remedy: `check ${settingNames.address} and the network` };
}
