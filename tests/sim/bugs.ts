/** What `planted_bugs.ts` plants. Each is one edit, or several where one guard would cover for another. */
export const BUGS = {
  "ack before fsync": {
    file: "storage/log_sync.ts",
    good: "this.#requiredOffset = nextOffset;",
    bad: "this.#durableOffset = this.#requiredOffset = nextOffset;",
  },
  "an ack before the journal's sync": {
    file: "storage/journal/journal.ts",
    good: "await run.file.write(bytes, position);",
    bad: "const written = run.file.write(bytes, position);\n" +
      "for (const [log, endOffset] of endOffsets) log.onJournaled(endOffset);\nawait written;",
  },
  "journal space freed before the segment's sync": {
    file: "storage/journal/journal.ts",
    good: "await this.#syncSegments();\n    await this.files.replayFrom(",
    bad: "await this.files.replayFrom(",
  },
  "a truncation that the journal's replay undoes": {
    file: "storage/log_sync.ts",
    good: "await this.journal?.release(this.name);",
    bad: "",
  },
  "an entry from an earlier lap of the journal": [{
    file: "storage/journal/replay.ts",
    good: "if (round && round.sequence >= first.sequence) rounds.push(round);",
    bad: "if (round) rounds.push(round);",
  }, {
    file: "storage/journal/replay.ts",
    good: "sequence !== first.sequence + i || (!entries && i < rounds.length - 1)",
    bad: "sequence >= first.sequence && !entries && i < rounds.length - 1",
  }],
  "truncation to the high watermark": {
    file: "broker/replication/following.ts",
    good: "    const backoff = new Backoff(",
    bad: "    await partition.rewrite((log) => log.truncateTo(log.highWatermark)).catch(() => {});\n" +
      "    const backoff = new Backoff(",
  },
  "a downlink that copies aborted records": {
    file: "protocol/client/follower.ts",
    good: "cursor, abortedTransactions ?? [])",
    bad: "cursor, [])",
  },
  "a downlink that overlooks a missed tombstone": {
    file: "broker/downlink/stale_keys.ts",
    good: "else if (keys.covers(hash) && !keys.has(hash)) suspects.add(hash);",
    bad: "",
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
    good: "this.progress = progress;",
    bad: "this.progress ??= progress;",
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
  "share acknowledgements that are stored without the records behind an unfinished one": {
    file: "broker/access/share/share_partition.ts",
    good: "inFlight.startOffset, inFlight.snapshot()",
    bad: "inFlight.startOffset, []",
  },
  "share records that count as finished while they are locked": {
    file: "broker/access/share/in_flight.ts",
    good: "changed(run, RecordState.Available, run.deliveryCount - 1)",
    bad: "changed(run, RecordState.Archived)",
  },
  "idempotency keys that a checkpoint leaves out": {
    file: "storage/history.ts",
    good: "      requestKeys: this.requestKeys,\n",
    bad: "",
  },
  "an idempotency key that other leaders see only once it is stored": {
    file: "broker/access/keyed_writes.ts",
    good: "using _flag = this.#search.flag(partition, mark);",
    bad: "",
  },
  "an idempotency key's first reply, given before it is committed": {
    file: "broker/access/keyed_writes.ts",
    good: "await awaitCommit(partition, found.nextOffset);",
    bad: "",
  },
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
  "a backup that is cut while commit markers are being written": {
    file: "broker/backup/cut.ts",
    good: "topics.get(TRANSACTIONS_TOPIC)?.partitions ?? []",
    bad: "[]",
  },
};
