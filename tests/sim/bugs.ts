/** What `planted_bugs.ts` plants. Each is one edit, or several where one guard would cover for another. */
export const BUGS = {
  "ack before fsync": {
    file: "storage/log_sync.ts",
    good: "this.#requiredOffset = nextOffset;",
    bad: "this.#durableOffset = this.#requiredOffset = nextOffset;",
  },
  "truncation to the high watermark": {
    file: "broker/replication/following.ts",
    good: "    const backoff = new Backoff(",
    bad: "    await partition.rewrite((log) => log.truncateTo(log.highWatermark)).catch(() => {});\n" +
      "    const backoff = new Backoff(",
  },
  "electing outside the ISR": {
    file: "broker/controller/leadership.ts",
    good: "replicas.filter((id) => isr.includes(id) && draft.isAvailableFor(state)(id));",
    bad: "replicas.filter((id) => draft.isAvailable(id));",
  },
  "an unsynced vote": {
    file: "storage/checked_file.ts",
    good: "  await disk.syncDirectory(directory);",
    bad: '  if (name !== "ballot") await disk.syncDirectory(directory);',
  },
  "a stale ISR change": {
    file: "broker/controller/leadership.ts",
    good: "if (change?.partitionEpoch !== state.partitionEpoch) return state;",
    bad: "if (!change) return state;",
  },
  "an abort that is forgotten": {
    file: "storage/transactions.ts",
    good: "this.#aborted = [...snapshot?.aborted ?? []];",
    bad: "this.#aborted = [];",
  },
  "a decision that the next coordinator does not finish": {
    file: "broker/coordinators/transactions/shard.ts",
    good: "else this.#carryOut(id, offset);",
    bad: "else if (!isEnding(state)) this.#carryOut(id, offset);",
  },
  "an uplink that does not look at the remote's progress again": {
    file: "broker/uplink/progress_topic.ts",
    good: "this.progress = cursor.progress.copy();",
    bad: "this.progress ??= cursor.progress.copy();",
  },
  "a sequence error behind a refusal for too few replicas": [{
    file: "broker/partitions/partition.ts",
    good: "throw lacksReplicas && isRefusal(",
    bad: "throw false && isRefusal(",
  }, {
    file: "broker/kafka/handlers/produce.ts",
    good: "if (inherited && isResent(inherited)) {",
    bad: "if (false) {",
  }],
  "damage that is only logged": {
    file: "broker/repair/repair.ts",
    good: "await problems.reportLoss(",
    bad: "void (",
  },
  "an unclean election that goes unreported": {
    file: "broker/controller/leadership.ts",
    good: "if (!isUnwritten(state)) {",
    bad: "if (!isUnwritten(state) && state.blank?.includes(leader)) {",
  },
};
