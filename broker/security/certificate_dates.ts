/** What a certificate's dates mean on a box whose clock may be wrong. */
import type { Clock, Validity } from "../../host/mod.ts";
import type { Problem } from "../base/problem.ts";

const MAX_NOTICE_MS = 30 * 86_400_000;
/** Automatic renewal usually comes with a third of the lifetime left, and is no problem until it is well overdue. */
const NOTICE_SHARE = 1 / 6;

/** Why a new certificate must not take the place of the one in use, if it must not. */
export function reasonToReject(candidate: Validity, inUse: Validity, nowMs: number): string | undefined {
  const flaw = flawOf(candidate, nowMs);
  if (!flaw) return undefined;
  if (!flawOf(inUse, nowMs)) return `the new one ${flaw}`;
  // Neither fits the clock, so that may be what is wrong. They can still be compared with each other.
  const isOlder = candidate.fromMs < inUse.fromMs && candidate.untilMs < inUse.untilMs;
  return isOlder ? `the new one is older than that in use, and ends at ${dateOf(candidate.untilMs)}` : undefined;
}

/** Describes what is wrong with the dates of the certificate in use, if anything. */
export function expiryProblem(title: string, validity: Validity, clock: Clock): Problem | undefined {
  const { fromMs, untilMs } = validity;
  const nowMs = clock.wallMs();
  const isClockRight = clock.synchronizedWallMs() !== undefined;
  // A box that has lost the time starts in the past, and its clients go by their own clocks.
  if (nowMs < fromMs && !isClockRight) return undefined;
  const flaw = flawOf(validity, nowMs);
  if (!flaw && untilMs - nowMs >= Math.min(MAX_NOTICE_MS, NOTICE_SHARE * (untilMs - fromMs))) return undefined;
  return {
    kind: "certificate-expiring",
    severity: flaw ? "critical" : "warning",
    summary: `The certificate of ${title} ${flaw ?? `expires at ${dateOf(untilMs)}`}`,
    effect: flaw ? "Clients that check it cannot connect" : "From then on, clients that check it cannot connect",
    nextStep: isClockRight
      ? "Replace the certificate"
      : "Check this box's clock, and replace the certificate if that is right",
  };
}

function flawOf({ fromMs, untilMs }: Validity, nowMs: number): string | undefined {
  if (nowMs > untilMs) return `expired at ${dateOf(untilMs)}`;
  return nowMs < fromMs ? `is not valid until ${dateOf(fromMs)}` : undefined;
}

function dateOf(ms: number): string {
  return new Date(ms).toISOString();
}
