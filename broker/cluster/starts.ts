import type { DataDirectory } from "../../storage/data_directory.ts";
import type { Starts } from "../metadata/commands.ts";
import type { Image } from "../metadata/image.ts";

/** They travel in the handshake. More pile up only if a node keeps starting without ever reaching a controller. */
const MAX_INCARNATIONS = 24;

/** Durably adds this start to those that the directory knows, and forgets those before the last that `image` shows. */
export async function recordStart(directory: DataDirectory, incarnation: string, image?: Image): Promise<void> {
  const { directoryId, starts: known = { epoch: 0, incarnations: [] } } = directory.identity;
  const registered = image?.nodeOfDirectory(directoryId);
  const at = registered ? known.incarnations.indexOf(registered.incarnation) : -1;
  const incarnations = [...known.incarnations.slice(Math.max(at, 0)), incarnation];
  const starts: Starts = {
    epoch: at < 0 ? known.epoch : registered!.epoch,
    incarnations: incarnations.toSpliced(1, incarnations.length - MAX_INCARNATIONS),
  };
  await directory.updateIdentity({ starts });
}
