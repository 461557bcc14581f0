import assert from "node:assert/strict";
import { InFlight, RecordState, Verdict } from "../../../broker/access/share/in_flight.ts";
import { SeededRandom } from "../../sim/random.ts";

const LIMITS = { maxDeliveries: 4, maxInFlight: 40 };
const END = 300;

Deno.test("runs behave as if each record were kept by itself, through any acknowledgements and restarts", () => {
  for (let seed = 1; seed <= 40; seed++) {
    const random = new SeededRandom(seed);
    const records = Array.from({ length: END }, () => ({ count: 0, holder: undefined, isFinished: false }));
    const release = (record) => Object.assign(record, { holder: undefined, isFinished: record.count >= 4 });
    let inFlight = new InFlight(0);
    for (let step = 0; inFlight.startOffset < END; step++) {
      assert(step < 5000, `Seed ${seed} is stuck`);
      const lock = { memberId: random.pick(["a", "b", "c"]), deadlineMs: step };
      const held = records.filter(({ holder }) => holder === lock.memberId);
      if (random.chance(0.02)) {
        inFlight = new InFlight(inFlight.startOffset, inFlight.snapshot());
        for (const record of records) {
          if (record.holder) Object.assign(record, { holder: undefined, count: record.count - 1 });
        }
      } else if (random.chance(0.1)) {
        inFlight.release(({ memberId }) => memberId === lock.memberId, LIMITS);
        held.forEach(release);
      } else if (held.length > 0) {
        const acknowledgements = held.filter(() => random.chance(0.7)).map((record) => {
          const [offset, verdict] = [records.indexOf(record), random.integer(0, 4)];
          if (verdict === Verdict.Release) release(record);
          else if (verdict !== Verdict.Renew) Object.assign(record, { holder: undefined, isFinished: true });
          return { offset, endOffset: offset + 1, verdict };
        });
        inFlight.acknowledge(acknowledgements, lock, LIMITS);
      } else {
        const maxRecords = random.integer(1, 30);
        const read = inFlight.nextRead(END, maxRecords, LIMITS);
        const next = records.findIndex(({ holder, isFinished }) => !holder && !isFinished);
        assert.equal(read?.offset, next >= 0 && next < inFlight.startOffset + 40 ? next : undefined);
        const deliveries = read ? inFlight.acquire(read, lock, { maxRecords, isExact: true }, LIMITS) : [];
        const taken = deliveries.flatMap(({ offset, endOffset, deliveryCount }) =>
          records.slice(offset, endOffset).map((record) => {
            assert.deepEqual(record, { count: deliveryCount - 1, holder: undefined, isFinished: false });
            return Object.assign(record, { count: deliveryCount, holder: lock.memberId });
          })
        );
        assert(taken.length <= maxRecords);
      }
      const start = records.findIndex(({ isFinished }) => !isFinished);
      assert.equal(inFlight.startOffset, start < 0 ? END : start);
    }
  }
});

Deno.test("a record that kills its consumers is given up alone", () => {
  const [inFlight, limits] = [new InFlight(0), { maxDeliveries: 5, maxInFlight: 2000 }];
  const lock = { memberId: "a", deadlineMs: 0 };
  let acceptedCount = 0;
  while (inFlight.startOffset < 100) {
    const taken = inFlight.acquire({ offset: 0, endOffset: 100 }, lock, { maxRecords: 500, isExact: false }, limits);
    if (taken.some(({ offset, endOffset }) => offset <= 37 && 37 < endOffset)) inFlight.release(() => true, limits);
    else {
      inFlight.acknowledge(taken.map((range) => ({ ...range, verdict: Verdict.Accept })), lock, limits);
      for (const { offset, endOffset } of taken) acceptedCount += endOffset - offset;
    }
  }
  assert.equal(acceptedCount, 99);
});

Deno.test("a gap of any size costs one run", () => {
  const inFlight = new InFlight(0);
  inFlight.skip([{ offset: 5, endOffset: 2 ** 40 }]);
  assert.deepEqual(inFlight.snapshot().map(({ offset, state }) => [offset, state]), [[5, RecordState.Archived]]);
  inFlight.skipTo(5);
  assert.deepEqual([inFlight.startOffset, inFlight.runCount], [2 ** 40, 0]);
});
