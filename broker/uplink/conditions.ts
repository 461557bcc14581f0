/** What is wrong with the uplink now, for the site's list of problems. */
import type { Problem } from "../base/problem.ts";
import type { Image } from "../metadata/image.ts";
import type { Health } from "./health.ts";
import type { Sender } from "./sender.ts";

/** Less than this is usual for a clock that is merely not synchronised, and does little harm. */
const MAX_SKEW_MS = 300_000;

export function conditionsOf(sender: Sender, image: Image): Problem[] {
  return [
    outageOf(sender.health) ?? heldUpTopicsOf(sender, image),
    skewOf(sender),
    cloneOf(sender),
    expiryOf(sender),
    doubtOf(sender),
  ]
    .filter((it) => it !== undefined);
}

function outageOf({ isDown, isStalled, lastError }: Health): Problem | undefined {
  if (!isDown && !isStalled) return undefined;
  return {
    kind: "uplink-down",
    severity: "warning",
    summary: isDown
      ? `The uplink is down: ${lastError!.message}`
      : "The uplink is stalled: records wait, and the remote has confirmed none for a while",
    effect: "New records wait on this site's disks, and the remote does not get them",
    nextStep: "Check the link and the remote; the uplink keeps trying, and rivulet uplink status shows the backlog",
  };
}

function heldUpTopicsOf({ refusalTracker }: Sender, image: Image): Problem | undefined {
  const heldUp = [...image.topics.values()].filter(({ id }) => refusalTracker.reportedErrorOf(id) !== undefined);
  if (heldUp.length === 0) return undefined;
  const [{ id, name }] = heldUp;
  const more = heldUp.length > 1 ? ` and ${heldUp.length - 1} more` : "";
  return {
    kind: "uplink-held-up",
    severity: "warning",
    topic: name,
    summary: `The uplink cannot forward ${name}${more}: ${refusalTracker.reportedErrorOf(id)}`,
    effect: "Those records wait on this site's disks, while other topics are forwarded",
    nextStep: "Mend the cause; the uplink keeps trying, and rivulet uplink status shows each topic's error",
  };
}

function doubtOf({ removals: { doubts: [first, ...others] } }: Sender): Problem | undefined {
  if (!first) return undefined;
  const more = others.length > 0 ? ` and ${others.length} more` : "";
  return {
    kind: "uplink-unconfirmed",
    severity: "warning",
    topic: first.topic.name,
    summary:
      `Records of ${first.topic.name}-${first.index}${more} were removed, and the remote has yet to say if it has them`,
    effect: "Those that it lacks are lost, and will be reported as a loss once it has answered",
    nextStep: "Restore the link. If it will never return, look at the remote for the site's last records",
  };
}

function skewOf({ remoteClock: { skewMs = 0 } }: Sender): Problem | undefined {
  if (Math.abs(skewMs) <= MAX_SKEW_MS) return undefined;
  const minutes = Math.round(Math.abs(skewMs) / 60_000);
  return {
    kind: "clock-wrong",
    severity: "warning",
    summary: `The clock is ${minutes} minutes ${skewMs > 0 ? "ahead of" : "behind"} that of the uplink's remote`,
    effect: "Records may carry a wrong time. Those that the remote would not keep arrive with the time of forwarding",
    nextStep: "Set this box's clock, or let it reach a time server",
  };
}

function expiryOf({ timestamps: { riskedAgesMs } }: Sender): Problem | undefined {
  const [oldest, ...others] = [...riskedAgesMs].sort(([, a], [, b]) => b - a);
  if (!oldest) return undefined;
  const [name, ageMs] = oldest;
  const more = others.length > 0 ? ` and ${others.length} more` : "";
  return {
    kind: "uplink-retention-unknown",
    severity: "warning",
    summary: `The remote hides the retention of ${name}${more}, and was sent records up to ` +
      `${Math.ceil(ageMs / 60_000)} minutes old`,
    effect: "If it keeps records for less time than that, it has deleted those on arrival",
    nextStep: "Check retention.ms at the remote, and grant the uplink's user DescribeConfigs on the topics there",
  };
}

function cloneOf({ health: { hasClone }, siteId }: Sender): Problem | undefined {
  if (!hasClone) return undefined;
  return {
    kind: "uplink-cloned",
    severity: "warning",
    summary: `A copy of this site's data directory is forwarding too, under the same id ${siteId}`,
    effect: "The two keep interrupting each other, and the remote cannot tell their records apart. None is lost",
    nextStep:
      "Stop one of them once its backlog is empty. To use it again, run rivulet cluster reset-identity on it, " +
      "which deletes its data",
  };
}
