import type { DataDirectory } from "../../storage/data_directory.ts";
import { NO_RUNS, readNotedRuns, recordStep } from "../../storage/run_notes.ts";
import type { Image } from "../metadata/image.ts";
import type { NodeState } from "../metadata/records.ts";
import type { Starts } from "../peers/handshake.ts";

/** They travel in the handshake. More pile up only if a node keeps starting without ever reaching a controller. */
const MAX_INCARNATIONS = 24;

/**
 * Durably adds this start to those that the directory knows, and forgets those before the last that `image` shows. A
 * directory that is behind its note forgets them all, and so counts as restored until one of its new starts registers.
 */
export async function recordStart(directory: DataDirectory, incarnation: string, image?: Image): Promise<void> {
  const { directoryId, runs = NO_RUNS } = directory.identity;
  let starts = sinceRegistered(directory.identity.starts, image?.nodeOfDirectory(directoryId));
  let { steps, restores } = runs;
  const noted = await readNotedRuns(directory);
  if (noted.steps > steps) {
    steps = noted.steps;
    restores = Math.max(restores, noted.restores) + 1;
    starts = { epoch: starts.epoch, incarnations: [], restores: (starts.restores ?? 0) + restores - runs.restores };
  }
  const incarnations = [...starts.incarnations, incarnation];
  await directory.updateIdentity({
    starts: { ...starts, incarnations: incarnations.toSpliced(1, incarnations.length - MAX_INCARNATIONS) },
    runs: { steps: steps + 1, restores },
  });
}

/** Call after the last write, so that every copy that was made while the node ran is behind the note. */
export async function recordStop(directory: DataDirectory, incarnation: string | undefined): Promise<void> {
  const { starts, runs } = directory.identity;
  // A start that was never recorded has not compared the directory with its note, and must leave both as they are.
  if (!runs || starts?.incarnations.at(-1) !== incarnation) return;
  // On a disk that is full or has failed, the run ends as if by a crash.
  await recordStep(directory).catch(() => {});
}

function sinceRegistered(known: Starts = { epoch: 0, incarnations: [] }, registered: NodeState | undefined): Starts {
  const at = registered ? known.incarnations.indexOf(registered.incarnation) : -1;
  return at < 0 ? known : { epoch: registered!.epoch, incarnations: known.incarnations.slice(at) };
}
