/** Where a read stands in all partitions of a topic, as one token that is safe in a URL. */
import * as z from "zod";
import { crc32c } from "../../protocol/crc32c.ts";
import { quote } from "../../protocol/errors.ts";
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

export function formatCursor({ topicId, offsets, reader, partition, resetNumber }: Cursor): string {
  const json = JSON.stringify([topicId, offsets, reader ?? 0, partition ?? -1, resetNumber]);
  return new TextEncoder().encode(json).toBase64({ alphabet: "base64url", omitPadding: true });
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
