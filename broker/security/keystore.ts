import { sleep } from "../../host/async.ts";
import { type Host, messageOf, type ServerTls, StartupError, type TlsServer } from "../../host/mod.ts";
import { conversionAdvice, type PemSource, type Store, type TlsConfig } from "../config/tls.ts";

/** Reading the files follows a swapped link or directory, which a watch on them would miss. */
const POLL_MS = 2000;
/** The second is JCEKS, which the same command converts. */
const JKS_START = /^(feedfeed|cececece)/;
/** A DER sequence that starts with the version 3. */
const PKCS12_START = /^30(80|82.{4}|83.{6})020103/;
const DER_START = /^308[12]/;
const UTF16_START = /^(fffe|feff)/;

/** One listener's certificate and the authorities that it trusts, kept in step with their files. */
export class Keystore implements Disposable {
  readonly #closed = new AbortController();

  private constructor(
    private readonly host: Host,
    private readonly title: string,
    private readonly config: TlsConfig,
    readonly server: TlsServer,
  ) {}

  static async open(host: Host, listener: string, config: TlsConfig): Promise<Keystore> {
    const paths = [config.keystore, config.truststore].flatMap((source) =>
      source && "path" in source ? source.path : []
    );
    const title = `the ${listener} listener${paths.length > 0 ? ` (${paths.join(", ")})` : ""}`;
    try {
      const tls = await readStores(host, config);
      const keystore = new Keystore(host, title, config, host.network.tlsServer(tls));
      keystore.#warnIfExpired();
      if (paths.length > 0) keystore.#watch(tls);
      return keystore;
    } catch (error) {
      throw new StartupError(`Cannot set up TLS for ${title}: ${messageOf(error)}`);
    }
  }

  [Symbol.dispose](): void {
    this.#closed.abort();
  }

  async #watch(inUse: ServerTls): Promise<void> {
    const { host, title } = this;
    const { signal } = this.#closed;
    let lastProblem: string | undefined;
    while (await sleep(host.clock, POLL_MS, signal), !signal.aborted) {
      try {
        const tls = await readStores(host, this.config);
        if (tls.key !== inUse.key || tls.caCertificates !== inUse.caCertificates) {
          this.server.renew(tls);
          inUse = tls;
          host.logger.info(`Reloaded the certificates of ${title}`);
          this.#warnIfExpired();
        }
        lastProblem = undefined;
      } catch (error) {
        const problem = messageOf(error);
        if (problem !== lastProblem) host.logger.warn(`Keeping the old certificates of ${title}: ${problem}`);
        lastProblem = problem;
      }
    }
  }

  /** No reason to stop, since it may be this machine's clock that is wrong. */
  #warnIfExpired(): void {
    const { expiresMs } = this.server;
    if (expiresMs >= this.host.clock.wallMs()) return;
    const date = new Date(expiresMs).toISOString();
    this.host.logger.warn(`The certificate of ${this.title} expired at ${date}, so clients will refuse it; replace it`);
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
