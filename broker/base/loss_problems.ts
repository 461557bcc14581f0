/** What each kind of loss means for the site, and what can still be done about it. */
import type { Loss, LossKind, Problem } from "./problem.ts";

const ACKNOWLEDGE = "run rivulet cluster acknowledge";

const MEANINGS: Record<LossKind, Pick<Problem, "severity" | "effect" | "nextStep">> = {
  "damaged-records": {
    severity: "critical",
    effect: "These records are gone, and readers pass over them",
    nextStep: `Check the node's disk, send the records again if their source has them, and ${ACKNOWLEDGE}`,
  },
  "partition-lost": {
    severity: "critical",
    effect: "The records that it held are gone, and new ones are stored as usual",
    nextStep: `Check the disks, send the records again if their source has them, and ${ACKNOWLEDGE}`,
  },
  "unclean-election": {
    severity: "critical",
    effect: "The latest records may be gone, although their senders were told that they were stored",
    nextStep: `Send the latest records again if their source has them, and ${ACKNOWLEDGE}`,
  },
  "restored-directory": {
    severity: "critical",
    effect: "What was stored after the copy was made is gone, unless another node has it",
    nextStep: `Send those records again if their source has them, and ${ACKNOWLEDGE}`,
  },
  "diverged-history": {
    severity: "warning",
    effect:
      "Readers, here or at an uplink's remote, may see records out of order, twice, or in only one of the two places",
    nextStep: `Tell whoever reads the topic, check any settings that are named, and ${ACKNOWLEDGE}`,
  },
  "possible-duplicates": {
    severity: "warning",
    effect: "Readers may see these records twice, now or once their sender repeats its request",
    nextStep: `Tell whoever reads the topic, and ${ACKNOWLEDGE}`,
  },
  "dead-letters": {
    severity: "warning",
    effect: "These records are kept at the site, but have not reached the remote cluster",
    nextStep: `Mend the cause and run rivulet uplink resend or, to do without them, ${ACKNOWLEDGE}`,
  },
  "unforwarded-records": {
    severity: "critical",
    effect: "Those that the remote cluster lacks will never reach it",
    nextStep: `Check the uplink and the room on the disks, tell whoever reads the remote topic, and ${ACKNOWLEDGE}`,
  },
  "given-up-records": {
    severity: "warning",
    effect: "No worker finished these jobs, and the group will not get them again. They are still in the topic",
    nextStep: `Find out why the workers fail on them, send them again if they are still wanted, and ${ACKNOWLEDGE}`,
  },
  "downlink-gap": {
    severity: "warning",
    effect: "Readers at this site will never see these records. The copy has all that the source still has",
    nextStep: `Tell whoever reads the topic here, see that the source keeps records for longer, and ${ACKNOWLEDGE}`,
  },
  "downlink-recopied": {
    severity: "warning",
    effect: "Readers at this site may have seen records that the source no longer has, and their positions are gone",
    nextStep: `Have them forget what they read and start from the beginning, and ${ACKNOWLEDGE}`,
  },
};

export function problemOfLoss({ kind, nodeId, topic, summary, ...loss }: Loss): Problem {
  const total = loss.records === null ? "an unknown number of records" : `${loss.records} record(s)`;
  const others = loss.events > 1 ? `. That is the latest of ${loss.events} such events, which concern ${total}` : "";
  return { kind, nodeId, topic, summary: summary + others, ...MEANINGS[kind], loss };
}
