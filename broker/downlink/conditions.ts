/** What is wrong with the downlink now, for the site's list of problems. */
import { errorFields } from "../../protocol/errors.ts";
import type { Problem } from "../base/problem.ts";
import { copierOf, hasDownlink } from "../metadata/copies.ts";
import { type Image, requireVersion } from "../metadata/image.ts";
import type { DownlinkContext } from "./context.ts";
import type { Copier } from "./copier.ts";

export function conditionsOf({ outage, silenceMs, progress }: Copier): Problem[] {
  if (outage) return [down(outage, "Check the link and the remote; the downlink keeps trying")];
  if (silenceMs !== undefined) {
    return [{
      ...down("", "If this lasts, check the link, which may be only slow, and the remote; the downlink keeps trying"),
      summary: `The downlink has had no answer from the remote for ${Math.floor(silenceMs / 1000)} s`,
    }];
  }
  const heldUp = progress.filter(({ error }) => error !== null);
  if (heldUp.length === 0) return [];
  const [{ topic, error }] = heldUp;
  const more = heldUp.length > 1 ? ` and ${heldUp.length - 1} more` : "";
  return [{
    kind: "downlink-held-up",
    severity: "warning",
    topic,
    summary: `The downlink cannot follow ${topic}${more}: ${error}`,
    effect: "What this site has of those topics may be out of date, while other topics are copied",
    nextStep: "Mend the cause; the downlink keeps trying, and rivulet downlink status shows each topic's error",
  }];
}

export function versionConditions({ config, metadata }: DownlinkContext): Problem[] {
  try {
    if (config.settings["downlink.topics"]) requireVersion(metadata.image, 2, "The downlink");
    return [];
  } catch (error) {
    return [down(errorFields(error).errorMessage, "Finish the upgrade, one node at a time")];
  }
}

export function downlinkWithoutCopier(image: Image): Problem[] {
  const isOrphaned = hasDownlink(image) && !copierOf(image);
  return isOrphaned ? [down("No node that has its settings is running", "Bring back such a node")] : [];
}

function down(cause: string, nextStep: string): Problem {
  return {
    kind: "downlink-down",
    severity: "warning",
    summary: `The downlink is down: ${cause}`,
    effect: "The copies of the remote's topics can be read, but get nothing new",
    nextStep,
  };
}
