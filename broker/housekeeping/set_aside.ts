import { sleep } from "../../host/async.ts";
import { SET_ASIDE } from "../../storage/folders.ts";
import { SetAsideTally } from "../../storage/set_aside_tally.ts";
import type { Volume } from "../../storage/volume.ts";
import type { SpaceContext } from "./space.ts";

const REVIEW_INTERVAL_MS = 2000;
const LOGS_PER_TURN = 32;

/** Keeps count of what has been set aside, so that it is reported and `disk.max.bytes` includes it. */
export async function measureSetAside({ host: { clock }, logs }: SpaceContext, signal: AbortSignal): Promise<void> {
  const searched = new WeakSet<Volume>();
  while (!signal.aborted) {
    for (const volume of logs.volumes) {
      const tally = SetAsideTally.of(volume);
      tally.review(`${volume.path}/${SET_ASIDE}`);
      if (searched.has(volume)) continue;
      searched.add(volume);
      for (const [i, { log }] of logs.all().filter((stored) => stored.volume === volume).entries()) {
        if (signal.aborted) return;
        tally.findCopiesIn(log.directory);
        if ((i + 1) % LOGS_PER_TURN === 0) await sleep(clock, 1, signal);
      }
    }
    await sleep(clock, REVIEW_INTERVAL_MS, signal);
  }
}
