/**
 * One file for a site. `yaml_tree.ts` and `site_file.ts` read it. `topics.ts`, `configs.ts`, `quotas.ts`, `acls.ts` and
 * `users.ts` each compare a section with the cluster, and give the steps that would make them match. `apply.ts` takes those
 * only if nobody has found a mistake. None of that is loaded with the other commands.
 */
import type { Command } from "commander";
import { examples, online, withConsent } from "../options.ts";

export function applyCommand(): Command {
  return withConsent(online("apply"))
    .description("Make topics, configs, users, ACLs and quotas match a file")
    .argument("<site.yaml>", "the file, or - for standard input; see docs/site-file.md")
    .option("--dry-run", "only show what would change")
    .option("--prune", "also remove what the file's sections leave out, after asking")
    .option("--json", "print JSON")
    .addHelpText(
      "after",
      examples("rivulet apply site.yaml --dry-run", "TILL_PASSWORD=... rivulet apply site.yaml --prune"),
    )
    .action(async (path, options) => (await import("./apply.ts")).apply(path, options));
}

export function exportCommand(): Command {
  return online("export")
    .description("Print topics, configs, users, ACLs and quotas as a file for apply, without passwords")
    .addHelpText("after", examples("rivulet export > site.yaml"))
    .action(async (options) => (await import("./export.ts")).exportSite(options));
}
