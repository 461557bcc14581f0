/** One delivery of one job, as a token that is safe in a URL. It grants nothing: its checksum only catches mistakes. */
import { crc32c } from "../../protocol/crc32c.ts";
import { quote } from "../../protocol/errors.ts";
import type { JobReceipt } from "../access/share/jobs.ts";
import { HttpCode, HttpError } from "./errors.ts";

const SHAPE = /^([\w-]{1,40})\.(\d{1,9})\.(\d{1,16})\.(\d{1,16})\.(\d{1,16})\.\w{1,7}$/;

const encoder = new TextEncoder();

export function formatReceipt(group: string, { topicId, index, offset, epoch, number }: JobReceipt): string {
  const fields = `${topicId}.${index}.${offset}.${epoch}.${number}`;
  return `${fields}.${crc32c(encoder.encode(`${fields} ${group}`)).toString(36)}`;
}

export function parseReceipt(group: string, text: string): JobReceipt {
  const [, topicId, ...numbers] = SHAPE.exec(text) ?? [];
  const [index, offset, epoch, number] = numbers.map(Number);
  const receipt = { topicId, index, offset, epoch, number };
  if (topicId && formatReceipt(group, receipt) === text) return receipt;
  throw new HttpError(
    HttpCode.BadRequest,
    `${quote(text)} is not a receipt of group ${quote(group)}; pass one from its take, whole and without quotes`,
  );
}
