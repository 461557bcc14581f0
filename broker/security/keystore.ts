import { sleep } from "../../host/async.ts";
import { type Host, messageOf, type ServerTls, StartupError, type TlsServer } from "../../host/mod.ts";
import type { Problem } from "../base/problem.ts";
import { conversionAdvice, type PemSource, type Store, type TlsConfig } from "../config/tls.ts";
import { expiryProblem, reasonToReject } from "./certificate_dates.ts";

/** Reading the files follows a swapped link or directory, which a watch on them would miss. */
const POLL_MS = 2000;
/** The magic numbers of JKS and JCEKS, which the same command converts. */
const JKS_START = /^(feedfeed|cececece)/;
/** A DER sequence that starts with the version 3. */
const PKCS12_START = /^30(80|82.{4}|83.{6})020103/;
const DER_START = /^308[12]/;
const UTF16_START = /^(fffe|feff)/;

/** One listener's certificate and the authorities that it trusts, kept in step with their files. */
export class Keystore implements Disposable {
  readonly #closed = new AbortController();
  /** Why what the files hold now is not in use. */
  #rejection?: string;
  #lastWarning?: string;

  private constructor(
    private readonly host: Host,
    private readonly title: string,
    private readonly config: TlsConfig,
    readonly server: TlsServer,
    private inUse: ServerTls,
  ) {}

  static async open(host: Host, listener: string, config: TlsConfig): Promise<Keystore> {
    const paths = [config.keystore, config.truststore].flatMap((source) =>
      source && "path" in source ? source.path : []
    );
    const title = `the ${listener} listener${paths.length > 0 ? ` (${paths.join(", ")})` : ""}`;
    try {
      const tls = await readStores(host, config);
      const keystore = new Keystore(host, title, config, host.network.tlsServer(tls), tls);
      keystore.#warnOfExpiry();
      if (paths.length > 0) keystore.#watch();
      return keystore;
    } catch (error) {
      throw new StartupError(`Cannot set up TLS for ${title}: ${messageOf(error)}`);
    }
  }

  /** Dates are no reason not to start, since it may be this machine's clock that is wrong. */
  get problems(): Problem[] {
    const expiry = expiryProblem(this.title, this.server.validity, this.host.clock);
    const rejected: Problem | undefined = this.#rejection === undefined ? undefined : {
      kind: "certificate-rejected",
      severity: "warning",
      summary: `The new certificates of ${this.title} are not in use: ${this.#rejection}`,
      effect: "Clients still get the old certificate, but a restart would use the files as they are",
      nextStep: "Put good files in their place, or set this box's clock if it is wrong",
    };
    return [expiry, rejected].filter((problem) => problem !== undefined);
  }

  [Symbol.dispose](): void {
    this.#closed.abort();
  }

  async #watch(): Promise<void> {
    const { host, title } = this;
    const { signal } = this.#closed;
    while (await sleep(host.clock, POLL_MS, signal), !signal.aborted) {
      const rejection = await this.#reload().catch(messageOf);
      if (rejection && rejection !== this.#rejection) {
        host.logger.warn(`Keeping the old certificates of ${title}: ${rejection}`);
      }
      this.#rejection = rejection;
      this.#warnOfExpiry();
    }
  }

  #warnOfExpiry(): void {
    const summary = expiryProblem(this.title, this.server.validity, this.host.clock)?.summary;
    if (summary && summary !== this.#lastWarning) this.host.logger.warn(summary);
    this.#lastWarning = summary;
  }

  /** Resolves with the reason if the keystore's dates hold it back. An authority that was removed is distrusted even so. */
  async #reload(): Promise<string | undefined> {
    const { host, server, inUse } = this;
    const read = await readStores(host, this.config);
    const objection = read.key === inUse.key
      ? undefined
      : reasonToReject(host.network.tlsServer(read).validity, server.validity, host.clock.wallMs());
    const next = objection ? { ...inUse, caCertificates: read.caCertificates } : read;
    if (next.key !== inUse.key || next.caCertificates !== inUse.caCertificates) {
      server.renew(next);
      this.inUse = next;
      host.logger.info(`Reloaded the certificates of ${this.title}`);
    }
    return objection;
  }
}

async function readStores(host: Host, { keystore, keyPassword, truststore }: TlsConfig): Promise<ServerTls> {
  const pem = await readPem(host, "keystore", keystore);
  const caCertificates = truststore && await readPem(host, "truststore", truststore);
  return { certificateChain: pem, key: pem, keyPassword, caCertificates };
}

async function readPem({ disk }: Host, store: Store, source: PemSource): Promise<string> {
  if ("text" in source) return source.text;
  const bytes = await disk.readFile(source.path).catch((error) => {
    throw new Error(`the ${store} cannot be read: ${messageOf(error)}; check ssl.${store}.location`);
  });
  const start = bytes.subarray(0, 8).toHex();
  if (JKS_START.test(start)) throw new Error(conversionAdvice(store, source.path, "JKS"));
  if (PKCS12_START.test(start)) throw new Error(conversionAdvice(store, source.path, "PKCS12"));
  if (DER_START.test(start)) {
    throw new Error(
      `the ${store} is DER, not PEM; convert it with openssl x509 -inform DER, or a key with openssl pkey`,
    );
  }
  if (UTF16_START.test(start)) throw new Error(`the ${store} is UTF-16; save it as UTF-8`);
  return new TextDecoder().decode(bytes);
}
