/** Where a read stands in all partitions of a topic, as one token that is safe in a URL. */
import * as z from "zod";
import { crc32c } from "../../protocol/crc32c.ts";
import { quote } from "../../protocol/errors.ts";
import { BASE64_URL, encodeBase64 } from "../base/base64.ts";
import { writeDigits } from "../base/json_writer.ts";
import type { TopicState } from "../metadata/records.ts";
import { HttpCode, HttpError } from "./errors.ts";

export interface Cursor {
  readonly topicId: string;
  /** By partition: the next offset to read. In a group, only those that this reader has leased. */
  readonly offsets: Readonly<Record<number, number | undefined>>;
  /** The name under which a group's reader holds its leases. */
  readonly reader?: string;
  /** Set where only this partition is read. */
  readonly partition?: number;
  /** The group's last reset that the reader has seen. Its offset is void in a partition that has had a later one. */
  readonly resetNumber: number;
}

let shape: z.ZodType<Cursor> | undefined;

/** From one record to the next, an offset usually changes only in this many digits. */
const CHANGING_DIGITS = 3;

const encoder = new TextEncoder();

export function formatCursor(cursor: Cursor): string {
  return tokenOf(encoder.encode(jsonOf(cursor)));
}

/**
 * For a stream, which has a cursor for each record: gives that of `formatCursor` with one partition at any offset, and
 * mostly by changing a few bytes of the last. So each is valid only until the next call.
 */
export function cursorsAlong(cursor: Cursor, index: number): (offset: number) => Uint8Array {
  const [before, after] = jsonOf({ ...cursor, offsets: { ...cursor.offsets, [index]: -1 } }).split(`"${index}":-1`);
  let json = new Uint8Array(0);
  let token = json;
  /** The offsets that differ from the last only in the digits that change. */
  let [lowest, bound] = [0, 0];
  let digitCount = 0;
  return (offset) => {
    if (offset < lowest || offset >= bound) {
      json = encoder.encode(`${before}"${index}":${offset}${after}`);
      token = encoder.encode(tokenOf(json));
      digitCount = Math.min(CHANGING_DIGITS, `${offset}`.length - 1);
      lowest = offset - offset % 10 ** digitCount;
      bound = lowest + 10 ** digitCount;
    } else {
      const end = json.length - after.length;
      writeDigits(json, end - digitCount, digitCount, offset - lowest | 0);
      const group = Math.floor((end - digitCount) / 3);
      encodeBase64(BASE64_URL, json, 3 * group, end, token, 4 * group);
    }
    return token;
  };
}

function jsonOf({ topicId, offsets, reader, partition, resetNumber }: Cursor): string {
  return JSON.stringify([topicId, offsets, reader ?? 0, partition ?? -1, resetNumber]);
}

function tokenOf(json: Uint8Array): string {
  return json.toBase64({ alphabet: "base64url", omitPadding: true });
}

export function parseCursor(text: string): Cursor {
  shape ??= z.tuple([
    z.string(),
    z.record(z.string().regex(/^\d{1,5}$/), z.int().nonnegative()),
    z.union([z.string().regex(/^\/\w{1,7}\/[\w-]{22}$/), z.literal(0)]),
    z.int(),
    z.int().nonnegative(),
  ]).transform(([topicId, offsets, reader, partition, resetNumber]) => (
    { topicId, offsets, reader: reader || undefined, partition: partition < 0 ? undefined : partition, resetNumber }
  ));
  try {
    return shape.parse(JSON.parse(new TextDecoder().decode(Uint8Array.fromBase64(text, { alphabet: "base64url" }))));
  } catch {
    throw new HttpError(
      HttpCode.BadRequest,
      "That is not a cursor; pass the cursor of an earlier read, whole and without quotes",
    );
  }
}

/** The name of a reader with a cursor. Its slashes keep it apart from the names of consumer instances. */
export function readerName(group: string, id = ""): string {
  return `/${crc32c(new TextEncoder().encode(group)).toString(36)}/${id}`;
}

export function checkCursor({ topicId, reader }: Cursor, topic: TopicState | undefined, group?: string): asserts topic {
  if (topic?.id !== topicId) {
    throw new HttpError(
      HttpCode.Conflict,
      "The cursor is of another topic, or of one that has been deleted; start again without it",
    );
  }
  if (reader && group && !reader.startsWith(readerName(group))) {
    throw new HttpError(HttpCode.Conflict, `The cursor was read in another group than ${quote(group)}`);
  }
}
