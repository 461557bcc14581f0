import assert from "node:assert/strict";
import { expiryProblem, reasonToReject } from "../../../broker/security/certificate_dates.ts";

const dayMs = (day) => Date.UTC(2030, 0, 1 + day);
const days = (from, until) => ({ fromMs: dayMs(from), untilMs: dayMs(until) });

Deno.test("on a clock that fits neither certificate, a renewal is taken and an older one is not", () => {
  for (const nowMs of [0, dayMs(30_000)]) {
    assert.equal(reasonToReject(days(60, 150), days(0, 90), nowMs), undefined);
    assert.equal(reasonToReject(days(60, 150), days(0, 3650), nowMs), undefined);
    assert.match(reasonToReject(days(-90, 0), days(0, 90), nowMs), /older than that in use/);
  }
});

Deno.test("a certificate that is not yet valid is taken once it is", () => {
  assert.match(reasonToReject(days(60, 150), days(0, 90), dayMs(59)), /not valid until/);
  assert.equal(reasonToReject(days(60, 150), days(0, 90), dayMs(60)), undefined);
});

Deno.test("a certificate is a problem from shortly before its end, and before its start only on a right clock", () => {
  const severityAt = (validity, day, isSynchronized = false) => {
    const clock = { wallMs: () => dayMs(day), synchronizedWallMs: () => isSynchronized ? dayMs(day) : undefined };
    return expiryProblem("the listener", validity, clock)?.severity;
  };
  assert.deepEqual([74, 76, 91].map((day) => severityAt(days(0, 90), day)), [undefined, "warning", "critical"]);
  assert.deepEqual([3619, 3621].map((day) => severityAt(days(0, 3650), day)), [undefined, "warning"]);
  assert.deepEqual([severityAt(days(0, 90), -1), severityAt(days(0, 90), -1, true)], [undefined, "critical"]);
});
