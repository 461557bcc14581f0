import process from "node:process";
import { buffer } from "node:stream/consumers";
import { StartupError } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { withClient } from "../connect.ts";
import { requireConsent } from "../consent.ts";
import type { ConnectionOptions, OutputOptions } from "../options.ts";
import { note, print, printJson } from "../print.ts";
import { count, whyUnreadable } from "../wording.ts";
import type { WantedAcl } from "./acl_rules.ts";
import { planAcls } from "./acls.ts";
import { planClusterConfigs } from "./configs.ts";
import { Mistakes } from "./mistakes.ts";
import type { Change, Planning, Step } from "./plan.ts";
import { planQuotas } from "./quotas.ts";
import { SiteFacts } from "./site_facts.ts";
import { readSite, type SiteFile } from "./site_file.ts";
import { planTopics } from "./topics.ts";
import { planUsers } from "./users.ts";
import { SITE_NAME, Values } from "./values.ts";
import { decodeYaml, parseYaml } from "./yaml_tree.ts";

interface Options extends ConnectionOptions, OutputOptions {
  readonly dryRun?: boolean;
  readonly prune?: boolean;
  readonly yes?: boolean;
}

const SIGNS: Record<Change["action"], string> = { add: "+", change: "~", remove: "-" };

export async function apply(path: string, options: Options): Promise<void> {
  const { dryRun = false, prune: prunes = false } = options;
  const fileName = path === "-" ? "standard input" : path;
  const mistakes = new Mistakes(fileName);
  const source = await readSource(path);
  const { root, hasEnd } = parseYaml(source, mistakes);
  if (prunes && !hasEnd) {
    const line = source.trimEnd().split("\n").length;
    mistakes.add({ line }, 'The file may be cut off here; --prune needs it to end with a line "..."');
  }
  await withClient(options, `apply ${fileName}`, async (client) => {
    const facts = await SiteFacts.read(client);
    if (prunes || (source.includes("${" + SITE_NAME) && !facts.setting(SITE_NAME))) facts.require();
    const values = new Values(
      mistakes,
      (name) => name === SITE_NAME ? facts.setting(name) : Deno.env.get(name)?.trim(),
    );
    const site = await readSite(root, path, values, mistakes);
    // The broker is asked about the sound part too, but what a faulty file leaves out may not be meant to go.
    const isWhole = mistakes.isEmpty;
    const planning = { client, facts, mistakes, prunes: prunes && isWhole, isWhole };
    const { steps, surplus } = await plan(planning, site, dryRun && isWhole);
    mistakes.throwIfAny();

    if (prunes && !dryRun && surplus.length > 0 && !options.yes) {
      surplus.map(lineFor).forEach(note);
      requireConsent(`Remove ${surplus.length === 1 ? "this" : `these ${surplus.length}`} for good?`, options);
    }
    const changes: Change[] = [];
    const tell = (change: Change) => {
      changes.push(change);
      if (!options.json) print(lineFor(change));
    };
    try {
      for (const step of steps) {
        if (dryRun) step.changes.forEach(tell);
        else await step.take(tell);
      }
    } catch (error) {
      note(`Stopped after ${count(changes.length, "change")}. The next run carries on from there.`);
      throw error;
    } finally {
      if (options.json) printJson({ dryRun, changes, notInFile: prunes ? [] : surplus });
    }
    if (!options.json) print(summaryOf(changes.length, prunes ? 0 : surplus.length, dryRun));
  }).catch((error) => {
    // The file's own mistakes are worth knowing even if the broker cannot be asked.
    mistakes.tell();
    throw error;
  });
}

async function readSource(path: string): Promise<string> {
  const bytes = await (path === "-" ? buffer(process.stdin) : Deno.readFile(path)).catch((cause) => {
    throw new StartupError(`Cannot read ${path}: ${whyUnreadable(cause)}; give the path of a site file`, { cause });
  });
  return decodeYaml(bytes);
}

/** What needs rights on topics comes before any ACL changes, and a new user's ACLs are there before it can log in. */
async function plan(
  planning: Planning,
  site: SiteFile,
  isDryRun: boolean,
): Promise<{ steps: Step[]; surplus: Change[] }> {
  const configs = site.configs && await planClusterConfigs(planning, site.configs);
  const topics = site.topics && await planTopics(planning, site.topics);
  const quotas = site.quotas && await planQuotas(planning, site.quotas);
  const acls = site.acls && await planAcls(planning, site.acls);
  const users = site.users && await planUsers(planning, site.users, isDryRun);
  if (site.acls && users && planning.isWhole) warnOfStrangers(site.acls, users.names, planning.mistakes);
  const removals = [configs, topics, quotas, users, acls].flatMap((plan) => plan?.removals ?? []);
  const steps = [
    ...[configs, topics, quotas].flatMap((plan) => plan?.updates ?? []),
    ...[configs, topics, quotas].flatMap((plan) => plan?.removals ?? []),
    ...[acls, users].flatMap((plan) => plan?.updates ?? []),
    ...[users, acls].flatMap((plan) => plan?.removals ?? []),
    ...users ? [users.ownPassword] : [],
  ];
  return {
    steps: steps.filter((step) => planning.prunes || !removals.includes(step)),
    surplus: removals.flatMap(({ changes }) => changes),
  };
}

/** No mistake, as the user may be made later. A certificate's subject is nobody's user. */
function warnOfStrangers(rules: readonly WantedAcl[], users: ReadonlySet<string>, mistakes: Mistakes): void {
  for (const [principal, [rule]] of Map.groupBy(rules, ({ acl }) => acl.principal)) {
    const [, name] = /^User:(?!\*$|ANONYMOUS$)([^=]+)$/.exec(principal) ?? [];
    if (name && !users.has(name)) mistakes.warn(rule, `This ACL is for ${quote(name)}, who is not a user`);
  }
}

function lineFor({ action, kind, name, detail }: Change): string {
  return `${SIGNS[action]} ${kind} ${name}${detail ? `: ${detail}` : ""}`;
}

function summaryOf(changeCount: number, surplusCount: number, isDryRun: boolean): string {
  const done = changeCount === 0
    ? "Nothing to change."
    : `${isDryRun ? "Would make" : "Made"} ${count(changeCount, "change")}.`;
  return surplusCount === 0
    ? done
    : `${done} The site has ${count(surplusCount, "thing")} that the file leaves out; see --prune --dry-run.`;
}
