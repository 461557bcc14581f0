/**
 * Holds each log that is opened against the one that last had its directory. Replicas heal one another, so clients would
 * see a fault in one node's storage only when it struck all of them at once.
 */
import { Log } from "../../../storage/log.ts";

/** `onTruncation` is called with a machine on which a log has been cut. */
export function checkRecoveries(fail, onTruncation) {
  const { open, prototype: { truncateTo, restartAt } } = Log;
  /** By the directory's node on its drive, which a deletion, a wipe or a restore replaces. */
  const lastLogs = new WeakMap();
  /** Logs whose files may be as before a change, or as after it. */
  const changing = new WeakSet();

  Log.open = async (storage, directory, journal, mayLackMarkers) => {
    const { machine } = storage.host.disk.process;
    const node = machine.driveOf(directory).find(directory);
    const log = await open.call(Log, storage, directory, journal, mayLackMarkers);
    const last = lastLogs.get(node);
    lastLogs.set(node, log);
    if (!last || changing.has(last) || log.condition === "damaged" || journal?.hasLostRounds) return log;
    const opened = `${directory} on ${machine.name} has opened with ${log.endOffset} offsets`;
    if (log.endOffset < last.durableOffset) fail(new Error(`${opened}, though ${last.durableOffset} were durable`));
    if (log.endOffset > last.endOffset) fail(new Error(`${opened}, though it had only ${last.endOffset}`));
    return log;
  };

  const watched = (change) =>
    async function (...args) {
      changing.add(this);
      await change.apply(this, args);
      changing.delete(this);
      onTruncation(this.storage.host.disk.process.machine);
    };
  Object.assign(Log.prototype, { truncateTo: watched(truncateTo), restartAt: watched(restartAt) });

  return {
    [Symbol.dispose]() {
      Log.open = open;
      Object.assign(Log.prototype, { truncateTo, restartAt });
    },
  };
}
