import process from "node:process";
import type { Duplex } from "node:stream";
import type { TlsOptions, TLSSocket } from "node:tls";
import { type Address, type Connection, type FileSlice, NotTlsError } from "../mod.ts";
import { countGarbage } from "./shed_memory.ts";

const HANDSHAKE_RECORD = 0x16;
const FIRST_READ_BYTES = 2048;
const CHUNK_BYTES = 64 * 1024;

/**
 * One end of TLS over a plain connection. That is read only while somebody waits for bytes, and a send ends
 * only once it has taken them, so nothing piles up in the streams between the two.
 */
export class TlsConnection implements Connection {
  readonly localAddress: Address;
  readonly remoteAddress: Address;
  clientSubject?: string;
  #ciphertext?: Duplex;
  #socket?: TLSSocket;
  readonly #plaintext: Uint8Array[] = [];
  #readBytes = FIRST_READ_BYTES;
  #readBuffer?: Uint8Array;
  #isInUse = false;
  #isReading = false;
  #hasInputEnded = false;
  #isClosed = false;
  #wakeReader?: () => void;
  #wakeSender?: () => void;

  constructor(private readonly plain: Connection) {
    this.localAddress = plain.localAddress;
    this.remoteAddress = plain.remoteAddress;
  }

  /** Undefined if the connection ends without a word, as a port check does. */
  async shakeHands(options: TlsOptions): Promise<TLSSocket | undefined> {
    const greeting = await this.#readPlain();
    if (greeting.length === 0) return undefined;
    if (greeting[0] !== HANDSHAKE_RECORD) {
      throw new NotTlsError("it does not speak TLS, and this listener does");
    }
    const ciphertext = this.#openCiphertext();
    let failure = "it hung up, as a client does that does not trust the certificate";
    const server = process.getBuiltinModule("node:tls").createServer(options, (socket) => this.#adopt(socket));
    server.on("tlsClientError", ({ message }) => {
      failure = message;
      setImmediate(() => this.#endInput()); // After the alert has gone out.
    });
    server.emit("connection", ciphertext);
    ciphertext.push(greeting);
    while (!this.#socket && !this.#hasInputEnded) await this.#progress();
    if (!this.#socket) throw new Error(`the TLS handshake failed: ${failure}`);
    return this.#socket;
  }

  /** Takes the client's part. `connect` makes the handshake over the stream that it is given. */
  async shakeHandsAsClient(connect: (ciphertext: Duplex) => Promise<TLSSocket>): Promise<void> {
    let failure: unknown;
    connect(this.#openCiphertext()).then((socket) => this.#adopt(socket), (error) => {
      failure = error;
      this.#endInput();
    });
    while (!this.#socket && !this.#hasInputEnded) await this.#progress();
    if (this.#socket) return;
    this.close();
    throw failure ?? new Error("it hung up during the TLS handshake");
  }

  async read(into: Uint8Array): Promise<number> {
    this.#isInUse = true;
    while (this.#plaintext.length === 0 && !this.#hasInputEnded) await this.#progress();
    let count = 0;
    while (this.#plaintext.length > 0 && count < into.length && !this.#isClosed) {
      const bytes = this.#plaintext[0].subarray(0, into.length - count);
      into.set(bytes, count);
      count += bytes.length;
      if (bytes.length === this.#plaintext[0].length) this.#plaintext.shift();
      else this.#plaintext[0] = this.#plaintext[0].subarray(bytes.length);
    }
    countGarbage(count);
    return count;
  }

  async send(parts: readonly (Uint8Array | FileSlice)[]): Promise<void> {
    const chunk = new Uint8Array(Math.min(CHUNK_BYTES, parts.reduce((sum, part) => sum + part.length, 0)));
    let filled = 0;
    for (const part of parts) {
      for (let sent = 0; sent < part.length;) {
        const room = chunk.subarray(filled, filled + part.length - sent);
        if (part instanceof Uint8Array) room.set(part.subarray(sent, sent + room.length));
        else await part.read(room, sent);
        sent += room.length;
        filled = (filled + room.length) % chunk.length;
        if (filled === 0) await this.#write(chunk);
      }
    }
    if (filled > 0) await this.#write(chunk.subarray(0, filled));
  }

  close(): void {
    this.#isClosed = true;
    this.plain.close();
    this.#socket?.destroy();
    this.#ciphertext?.destroy();
    this.#endInput();
    this.#wakeSender?.();
  }

  #openCiphertext(): Duplex {
    return this.#ciphertext = new (process.getBuiltinModule("node:stream").Duplex)({
      read() {},
      write: (bytes, _encoding, done) => void this.#writePlain(bytes).then(() => done()),
    }).on("error", () => this.close());
  }

  #adopt(socket: TLSSocket): void {
    this.#socket = socket.on("error", () => this.close()).on("end", () => this.#endInput());
    socket.on("data", (bytes: Uint8Array) => {
      this.#plaintext.push(bytes);
      this.#wakeReader?.();
    });
    this.#wakeReader?.();
  }

  async #write(bytes: Uint8Array): Promise<void> {
    if (!this.#isClosed) {
      await new Promise<void>((resolve) => {
        this.#wakeSender = resolve;
        this.#socket!.write(bytes, (error) => error ? this.close() : resolve());
      });
    }
    if (this.#isClosed) throw new Error("the connection has ended");
  }

  /** Resolves when more has arrived, whether or not it completes a record. */
  #progress(): Promise<void> {
    if (!this.#isReading) this.#feed();
    return new Promise((resolve) => this.#wakeReader = resolve);
  }

  async #feed(): Promise<void> {
    this.#isReading = true;
    const bytes = await this.#readPlain();
    // What came before the end may still be on its way through the streams.
    if (bytes.length === 0) return void setImmediate(() => this.#endInput());
    if (!this.#isClosed) this.#ciphertext!.push(bytes);
    this.#isReading = false;
    this.#wakeReader?.();
  }

  async #writePlain(bytes: Uint8Array): Promise<void> {
    // The verdict on a client comes first. With a session ticket, one that is refused would go on resuming, and so be
    // refused even after the truststore or the clock has been mended.
    if (!this.#isInUse) await new Promise((resolve) => setImmediate(resolve));
    await this.plain.send([bytes]).catch(() => this.close());
    countGarbage(2 * bytes.length); // The library has made one more copy.
  }

  /** The buffer grows with the traffic, so that an idle connection holds little. */
  async #readPlain(): Promise<Uint8Array> {
    // The stream may still hold what was read last.
    const isReusable = this.#readBuffer?.length === this.#readBytes && this.#ciphertext?.readableLength === 0;
    const buffer = this.#readBuffer = isReusable ? this.#readBuffer! : new Uint8Array(this.#readBytes);
    const count = await this.plain.read(buffer);
    this.#readBytes = Math.min(CHUNK_BYTES, Math.max(FIRST_READ_BYTES, 2 ** Math.ceil(Math.log2(4 * count))));
    return buffer.subarray(0, count);
  }

  #endInput(): void {
    this.#hasInputEnded = true;
    this.#wakeReader?.();
  }
}
