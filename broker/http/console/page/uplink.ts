import { type UplinkStatus, urlOf } from "./api.ts";
import { count, duration, plural, time } from "./format.ts";
import { type Child, div, p, strong } from "./tags.ts";
import { usePoll } from "./use_poll.ts";
import { badge, facts, titled, type Tone } from "./widgets.ts";

const STATES: Record<UplinkStatus["state"], [Tone, string]> = {
  "connecting": ["quiet", "Connecting"],
  "forwarding": ["good", "Forwarding"],
  "held-up": ["warning", "Some topics wait"],
  "stalled": ["bad", "Stalled"],
  "down": ["bad", "Down"],
};

export function Uplink(): Child {
  const { data } = usePoll<UplinkStatus | { state: "off" }>(urlOf("uplink"));
  if (!data || data.state === "off") return null;
  const { state, remote, backlog, oldestAgeMs, lastSuccessMs, lastError, forwarded, skipped } = data;
  const deadLetters = data.unsentDeadLetters ?? data.deadLetters;
  return titled(
    "Uplink",
    div(
      { class: "card node" },
      div({ class: "spread" }, strong(remote), badge(...STATES[state])),
      facts({
        "Waiting": plural(backlog, "record"),
        ...oldestAgeMs !== null && { "Oldest": duration(oldestAgeMs) },
        "Last success": lastSuccessMs === null ? "Never" : time(lastSuccessMs),
        "Forwarded": count(forwarded),
        ...deadLetters > 0 && { "Dead letters": count(deadLetters) },
        ...skipped > 0 && { "Removed unsent": count(skipped) },
      }),
      lastError && p({ class: "muted" }, `Last error, ${time(lastError.atMs)}: ${lastError.message}`),
    ),
  );
}
