import { makeDirectoryDurably, randomId } from "./data_directory.ts";
import type { Volume } from "./volume.ts";

export const TRASH = "trash";
/** Has a directory for each log that is on its way to this volume. */
export const MOVING = "moving";
export const SET_ASIDE = "set-aside";

/** Durably moves one of a volume's own files or directories into a folder there, and returns its new path. */
export async function moveInto({ host, path }: Volume, folder: string, name: string): Promise<string> {
  const target = `${path}/${folder}/${name.slice(-200)}.${randomId(host)}`;
  await makeDirectoryDurably(host, `${path}/${folder}`);
  host.disk.rename(`${path}/${name}`, target);
  await host.disk.syncDirectory(`${path}/${folder}`);
  await host.disk.syncDirectory(path);
  return target;
}
