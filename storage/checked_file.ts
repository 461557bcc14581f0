/** Small files that are replaced whole: a line with the CRC-32C, in hex, of the JSON that follows it. */
import type { Disk } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { isShortage } from "./context.ts";

const HEADER_LENGTH = 9;

export async function readText(disk: Disk, path: string): Promise<string> {
  return new TextDecoder().decode(await readBytes(disk, path));
}

async function readBytes(disk: Disk, path: string): Promise<Uint8Array<ArrayBuffer>> {
  using file = disk.open(path);
  const bytes = new Uint8Array(file.size);
  await file.read(bytes, 0);
  return bytes;
}

/** A power cut leaves the old content or the new, and the new once this resolves. */
async function replaceText(disk: Disk, directory: string, name: string, text: string): Promise<void> {
  // Named for the kind of file alone, so that a draft that a crash leaves is reused rather than joined by more.
  const draft = `${directory}/${name.replace(/^\d+\./, "")}.tmp`;
  {
    using file = disk.create(draft);
    file.write(new TextEncoder().encode(text), 0);
    await file.sync();
  }
  disk.rename(draft, `${directory}/${name}`);
  await disk.syncDirectory(directory);
}

/** Returns undefined if the file is missing or damaged. */
export async function readChecked<T>(disk: Disk, directory: string, name: string): Promise<T | undefined> {
  const json = await readCheckedJson(disk, directory, name);
  return json && JSON.parse(new TextDecoder().decode(json));
}

/** As `readChecked`, but leaves the parsing, and the buffer, to the caller. */
export async function readCheckedJson(
  disk: Disk,
  directory: string,
  name: string,
): Promise<Uint8Array<ArrayBuffer> | undefined> {
  const path = `${directory}/${name}`;
  if (!disk.exists(path)) return undefined;
  const bytes = await readBytes(disk, path);
  const [header, json] = [bytes.subarray(0, HEADER_LENGTH), bytes.subarray(HEADER_LENGTH)];
  return json.length > 0 && new TextDecoder().decode(header) === headerFor(json) ? json : undefined;
}

export function writeChecked<T>(disk: Disk, directory: string, name: string, value: T): Promise<void> {
  const json = `${JSON.stringify(value)}\n`;
  return replaceText(disk, directory, name, headerFor(new TextEncoder().encode(json)) + json);
}

function headerFor(json: Uint8Array): string {
  return `${crc32c(json).toString(16).padStart(HEADER_LENGTH - 1, "0")}\n`;
}

/** For what cannot be rebuilt. The copy is written first, so it is never the older of the two. */
export async function writeDuplicated<T>(disk: Disk, directory: string, name: string, value: T): Promise<void> {
  await writeChecked(disk, directory, `${name}.copy`, value);
  await writeChecked(disk, directory, name, value);
}

/** Returns undefined if both copies are missing or damaged. Otherwise it restores one that is, as far as it can. */
export async function readDuplicated<T>(disk: Disk, directory: string, name: string): Promise<T | undefined> {
  const [first, copy] = [
    await readChecked<T>(disk, directory, name),
    await readChecked<T>(disk, directory, `${name}.copy`),
  ];
  const value = first ?? copy;
  if (value !== undefined && JSON.stringify(first) !== JSON.stringify(copy)) {
    await writeChecked(disk, directory, first === undefined ? name : `${name}.copy`, value).catch((error) => {
      if (!isShortage(error)) throw error;
    });
  }
  return value;
}

export function hasDuplicated(disk: Disk, directory: string, name: string): boolean {
  return disk.exists(`${directory}/${name}`) || disk.exists(`${directory}/${name}.copy`);
}
