/** Records as the JSON of a reply. It is built as bytes, so stored JSON is passed on as it is. */
import { PackedRecords } from "../../protocol/packed_records.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import type { Page } from "../access/page_reader.ts";
import { isUtf8, jsonLayoutOf } from "../base/json_syntax.ts";
import { JsonWriter } from "../base/json_writer.ts";
import type { Format } from "./formats.ts";
import { type LongField, Payload } from "./payload.ts";

/** A longer key or value is rendered only as it is sent. */
export const LONG_FIELD_BYTES = 2 * 1024 * 1024;
/** A multiple of three, so that pieces of base64 can be joined. */
const PIECE_BYTES = 48 * 1024;
/** What a record's names and numbers usually take beyond `recordSizeBound`. */
const NAMES_BYTES = 80;
const MIN_EXPECTED_BYTES = 256;

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const bomKeepingDecoder = new TextDecoder("utf-8", { ignoreBOM: true });

const VALUE = encoder.encode(',"value":');
const TIMESTAMP = encoder.encode(',"timestamp":');
const HEADERS = encoder.encode(',"headers":[');

type Records = Pick<Page, "index" | "records">;

export interface Layout {
  /** Stands for each line break in stored JSON. */
  readonly lineBreak?: string;
  /** About how much the caller adds to each record. */
  readonly extraBytes?: number;
}

interface Additions<Each> {
  readonly before?: string;
  readonly after?: string;
  /** Further members of a record, in ASCII, each after a comma. */
  readonly moreFields?: (page: Each, record: StoredRecord) => string;
}

/** `[…]` with the records of the pages, between `before` and `after`. */
export function recordList<Each extends Records>(
  pages: readonly Each[],
  topicOf: (page: Each) => string,
  format: Format,
  { before = "", after = "", moreFields }: Additions<Each> = {},
): Payload {
  const json = new RecordsJson(pages, format);
  json.text(`${before}[`);
  let isFirst = true;
  for (const page of pages) {
    json.turnTo(topicOf(page), page.index);
    for (let at = 0; at < page.records.length; at++) {
      const record = page.records.at(at)!;
      json.out.ascii(isFirst ? "{" : ",{");
      json.members(record);
      if (moreFields) json.out.ascii(moreFields(page, record));
      json.out.ascii("}");
      isFirst = false;
    }
  }
  json.text(`]${after}\n`);
  return json.toPayload();
}

export class RecordsJson {
  readonly out: JsonWriter;
  readonly #lineBreak?: string;
  readonly #longFields: LongField[] = [];
  #beforeKey = new Uint8Array(0);
  #beforeOffset = new Uint8Array(0);

  /** `pages` only tell how much room to make. */
  constructor(pages: readonly Records[], private readonly format: Format, { lineBreak, extraBytes = 0 }: Layout = {}) {
    let expectedBytes = MIN_EXPECTED_BYTES;
    for (const { records } of pages) {
      expectedBytes += Math.min(PackedRecords.sizeBoundOf(records), LONG_FIELD_BYTES);
      expectedBytes += records.length * (NAMES_BYTES + extraBytes);
    }
    this.out = new JsonWriter(expectedBytes);
    this.#lineBreak = lineBreak;
  }

  text(text: string): void {
    this.out.bytes(encoder.encode(text));
  }

  /** Says where the next records are from. */
  turnTo(topic: string, partition: number): void {
    this.#beforeKey = encoder.encode(`"topic":${JSON.stringify(topic)},"key":`);
    this.#beforeOffset = encoder.encode(`,"partition":${partition},"offset":`);
  }

  /** All that is between a record's braces. */
  members({ key, value, offset, timestamp, headers }: StoredRecord): void {
    const { out, format } = this;
    out.bytes(this.#beforeKey);
    const keyFormat = this.#field(key);
    out.bytes(VALUE);
    const valueFormat = this.#field(value);
    out.bytes(this.#beforeOffset);
    out.integer(offset);
    out.bytes(TIMESTAMP);
    out.integer(timestamp);
    out.bytes(HEADERS);
    for (let at = 0; at < headers.length; at++) {
      const { key, value } = headers[at];
      out.ascii(at === 0 ? '{"key":' : ',{"key":');
      out.string(isUtf8(key) ? key : encoder.encode(decoder.decode(key)));
      out.bytes(VALUE);
      if (value) out.base64(value);
      else out.ascii("null");
      out.ascii("}");
    }
    out.ascii("]");
    if (keyFormat !== format) out.ascii(keyFormat === "text" ? ',"key_format":"text"' : ',"key_format":"binary"');
    if (valueFormat !== format) {
      out.ascii(valueFormat === "text" ? ',"value_format":"text"' : ',"value_format":"binary"');
    }
  }

  toPayload(): Payload {
    return Payload.ofBytes(this.out.take(), this.#longFields);
  }

  /** Bytes that are not in the format asked for come as text or base64. Returns the format that they came in. */
  #field(bytes: Uint8Array | null): Format {
    const { out } = this;
    if (bytes === null) {
      out.ascii("null");
      return this.format;
    }
    const layout = this.format === "json" ? jsonLayoutOf(bytes) : undefined;
    const format = layout ? "json" : this.format !== "binary" && isUtf8(bytes) ? "text" : "binary";
    if (bytes.length > LONG_FIELD_BYTES) this.#longField(bytes, format);
    else if (format === "binary") out.base64(bytes);
    else if (format === "text") out.string(bytes);
    else if (layout === "one line" || this.#lineBreak === undefined) out.bytes(bytes);
    else this.text(withLineBreak(bomKeepingDecoder.decode(bytes), this.#lineBreak));
    return format;
  }

  #longField(source: Uint8Array, format: Format): void {
    const lineBreak = this.#lineBreak;
    const quote = format === "json" ? "" : '"';
    this.out.ascii(quote);
    this.#longFields.push({ position: this.out.length, source, pieces: piecesIn(format, source, lineBreak) });
    this.out.ascii(quote);
  }
}

function withLineBreak(json: string, lineBreak?: string): string {
  return lineBreak === undefined ? json : json.replace(/\r\n?|\n/g, lineBreak);
}

function piecesIn(format: Format, source: Uint8Array, lineBreak?: string): () => IteratorObject<string> {
  if (format === "binary") return () => piecesOf(source).map((piece) => piece.toBase64());
  if (format === "text") return () => textPiecesOf(source).map((text) => JSON.stringify(text).slice(1, -1));
  return () => textPiecesOf(source).map((json) => withLineBreak(json, lineBreak));
}

function* piecesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
}

function* textPiecesOf(utf8: Uint8Array): Generator<string> {
  for (let start = 0, end; start < utf8.length; start = end) {
    end = start + PIECE_BYTES;
    // Neither a character nor the two that end a line are split.
    while ((utf8[end] & 0xc0) === 0x80) end++;
    if (utf8[end - 1] === 0x0d && utf8[end] === 0x0a) end++;
    yield bomKeepingDecoder.decode(utf8.subarray(start, end));
  }
}
