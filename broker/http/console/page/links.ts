/** The uplink and the downlink. */
import { type DownlinkStatus, type Off, type UplinkStatus } from "./api.ts";
import { count, duration, plural, time } from "./format.ts";
import { linkTo } from "./navigation.ts";
import { a, type Child, div, p, strong } from "./tags.ts";
import type { Polled } from "./use_poll.ts";
import { badge, facts, titled, type Tone } from "./widgets.ts";

const STATES: Record<(UplinkStatus | DownlinkStatus)["state"], [Tone, string]> = {
  "connecting": ["quiet", "Connecting"],
  "forwarding": ["good", "Forwarding"],
  "copying": ["good", "Copying"],
  "held-up": ["warning", "Some topics wait"],
  "stalled": ["bad", "Stalled"],
  "down": ["bad", "Down"],
};

export function uplinkCard({ data, error }: Polled<UplinkStatus | Off>): Child {
  if (!data || data.state === "off") return null;
  const { backlog, isBacklogKnown, oldestAgeMs, forwarded, skipped, deadLetterTopic } = data;
  const deadLetters = data.unsentDeadLetters ?? data.deadLetters;
  const refused = plural(deadLetters, "record");
  return linkCard("Uplink", data, error !== undefined, {
    "Waiting": isBacklogKnown ? plural(backlog, "record") : "Unknown",
    ...oldestAgeMs !== null && { "Oldest": duration(oldestAgeMs) },
    "Forwarded": count(forwarded),
    ...deadLetters > 0 &&
      { "Refused": deadLetterTopic === null ? refused : a({ href: linkTo("topics", deadLetterTopic) }, refused) },
    ...data.isResending && { "Resend": data.resendError ?? "Under way" },
    ...skipped > 0 && { "Removed unsent": count(skipped) },
  });
}

export function downlinkCard({ data, error }: Polled<DownlinkStatus | Off>): Child {
  if (!data || data.state === "off") return null;
  return linkCard("Downlink", data, error !== undefined, {
    "Waiting": data.lag === null ? "Unknown" : plural(data.lag, "record"),
    "Copied": count(data.copied),
    "Topics": count(data.topics.filter(({ isFollowed }) => isFollowed).length),
  });
}

function linkCard(
  title: string,
  { state, remote, lastSuccessMs, lastError, problems }: UplinkStatus | DownlinkStatus,
  isStale: boolean,
  figures: Record<string, Child>,
): Child {
  const [tone, text] = isStale ? ["quiet", "Unknown"] as const : STATES[state];
  const hasOwnProblems = tone === "good" && problems.length > 0;
  return titled(
    title,
    div(
      { class: `card node link ${isStale ? "stale" : ""}` },
      div(
        { class: "spread" },
        strong(remote),
        hasOwnProblems ? badge("warning", `${text}, with ${plural(problems.length, "problem")}`) : badge(tone, text),
      ),
      facts({ ...figures, "Last success": lastSuccessMs === null ? "None yet" : time(lastSuccessMs) }),
      lastError && p({ class: "muted" }, `Last error, ${time(lastError.atMs)}: ${lastError.message}`),
    ),
  );
}
