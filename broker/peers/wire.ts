import type { Connection } from "../../host/mod.ts";
import { FrameReader, freeLoan, type Loan } from "../../protocol/frames.ts";
import { MalformedError, Reader } from "../../protocol/reader.ts";
import { encode, int32, NO_BYTES } from "../../protocol/schema.ts";
import { setInt32 } from "../../protocol/writer.ts";
import * as is from "../base/shape.ts";
import { LABEL_BYTES, openParcel, type Parcel } from "./parcel.ts";
import { type FrameCipher, TAG_BYTES } from "./seal.ts";
import { SendBuffer } from "./send_buffer.ts";

/** Until the other end has proved the secret. */
const MAX_HANDSHAKE_FRAME_BYTES = 2048;
/** A frame's length comes before its tag, so a longer frame must be announced by a short one, whose JSON is that length. */
const MAX_UNANNOUNCED_FRAME_BYTES = 64 * 1024;
const MAX_KEPT_BUFFER_BYTES = 4 * 1024 * 1024;

export interface Frame {
  readonly json: unknown;
  /** Valid until the next frame is read. */
  readonly bytes: Uint8Array;
}

/** From protocol 2 on. The bytes of such a frame are a label, and the next frame is nothing but the parcel's ciphertext. */
const ParcelHead = is.object({ parcelLength: is.natural });

const LENGTHS_PADDING = " ".repeat(8);
const encoder = new TextEncoder();

/** The peer port's framing: an int32 length of the rest, an int32 length of some JSON, the JSON, any record batches, and a tag. */
export class Wire {
  readonly #frames: FrameReader;
  readonly #output: SendBuffer;
  #seal?: FrameCipher;
  #buffer = NO_BYTES;

  constructor(readonly connection: Connection) {
    this.#frames = new FrameReader(connection, MAX_HANDSHAKE_FRAME_BYTES, (bytes) => this.#lend(bytes));
    this.#output = new SendBuffer(connection);
  }

  /** From here on every frame ends with a tag, so that a stranger who has relayed the handshake can add nothing. */
  trust(seal: FrameCipher): void {
    this.#seal = seal;
    this.#frames.limitFramesTo(MAX_UNANNOUNCED_FRAME_BYTES);
  }

  /** Undefined at the end. */
  async receive(): Promise<Frame | undefined> {
    const frame = await this.#read();
    if (!this.#seal || !frame) return frame;
    if (typeof frame.json === "number") return await this.#readAnnounced(frame.json, () => this.#read());
    return ParcelHead(frame.json) ? await this.#readParcel(frame, frame.json.parcelLength) : frame;
  }

  /** Keeps no reference to `bytes`, and resolves once they have left. A failure closes the connection, which the reader finds. */
  send(json: unknown, bytes = NO_BYTES): Promise<void> {
    this.#enqueue(json, bytes);
    return this.#output.flush();
  }

  /** As `send`, for a trusted peer of protocol 2 or later. `json` must be short. */
  sendParcel(json: object, parcel: Parcel): Promise<void> {
    const { label, ciphertext } = parcel.seal();
    const { length } = parcel.bytes;
    this.#enqueue({ ...json, parcelLength: length }, label);
    this.#output.add(encode(int32, length));
    this.#output.share(ciphertext);
    return this.#output.flush();
  }

  async #readAnnounced<Result>(length: number, read: () => Promise<Result>): Promise<Result> {
    this.#frames.limitFramesTo(length);
    const result = await read();
    this.#frames.limitFramesTo(MAX_UNANNOUNCED_FRAME_BYTES);
    return result;
  }

  async #readParcel(head: Frame, length: number): Promise<Frame | undefined> {
    if (head.bytes.length !== LABEL_BYTES) throw new MalformedError("a parcel has no label");
    const label = head.bytes.slice();
    const ciphertext = await this.#readAnnounced(length, () => this.#frames.read());
    if (!ciphertext) return undefined;
    const bytes = openParcel(label, ciphertext);
    if (!bytes) throw new MalformedError("a parcel is forged");
    return { json: head.json, bytes };
  }

  async #read(): Promise<Frame | undefined> {
    const frame = await this.#frames.read();
    if (!frame) return undefined;
    const tagStart = Math.max(0, frame.length - (this.#seal ? TAG_BYTES : 0));
    const content = this.#seal ? this.#seal.open(frame.subarray(0, tagStart), frame.subarray(tagStart)) : frame;
    if (!content) throw new MalformedError("a frame is forged");
    const reader = new Reader(content);
    const text = reader.text(reader.int32());
    try {
      return { json: JSON.parse(text), bytes: reader.view(reader.remaining) };
    } catch {
      throw new MalformedError("a frame does not start with JSON");
    }
  }

  #enqueue(json: unknown, bytes: Uint8Array): void {
    // The padding makes room for the two lengths, and spares a copy.
    const head = encoder.encode(LENGTHS_PADDING + JSON.stringify(json));
    const length = head.length + bytes.length + (this.#seal ? TAG_BYTES : 0) - 4;
    if (length > MAX_UNANNOUNCED_FRAME_BYTES) this.#enqueue(length, NO_BYTES);
    setInt32(head, 0, length);
    setInt32(head, 4, head.length - LENGTHS_PADDING.length);
    const content = [head.subarray(4), bytes];
    const add = (part: Uint8Array) => this.#output.add(part);
    add(head.subarray(0, 4));
    if (this.#seal) add(this.#seal.close(content, add));
    else content.forEach(add);
  }

  #lend(bytes: number): Loan {
    let buffer = this.#buffer;
    if (bytes > MAX_KEPT_BUFFER_BYTES) buffer = new Uint8Array(bytes);
    else if (bytes > buffer.length) buffer = this.#buffer = new Uint8Array(2 ** Math.ceil(Math.log2(bytes)));
    return freeLoan(buffer);
  }
}
