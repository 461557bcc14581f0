import * as z from "zod";
import { messageOf, StartupError } from "../../host/mod.ts";
import { byName, nameOf } from "../../protocol/client/partitions.ts";
import { withClient } from "../connect.ts";
import { requireConsent } from "../consent.ts";
import { print, printRows } from "../print.ts";
import { partitionsNamed, someTopics } from "../selection.ts";
import { count } from "../wording.ts";
import type { Placed } from "./balance.ts";
import { type Placement, unmet } from "./disks.ts";
import { carryOut, type MoveOptions, movesUnderWay, submit, unthrottleIfDone } from "./moves.ts";
import type { Move } from "./throttle.ts";

interface Options extends MoveOptions {
  readonly partition?: readonly number[];
  readonly replicas?: readonly number[];
  readonly reassignmentJsonFile?: string;
  readonly list?: boolean;
  readonly verify?: boolean;
  readonly cancel?: boolean;
  readonly yes?: boolean;
}

const planShape = z.object({
  partitions: z.array(
    z.object({
      topic: z.string(),
      partition: z.int32().min(0),
      replicas: z.array(z.int32()).min(1),
      log_dirs: z.array(z.string().regex(/^(any$|\/)/, 'expected "any" or an absolute path')).optional(),
    }).refine(({ replicas, log_dirs = replicas }) => log_dirs.length === replicas.length, {
      path: ["log_dirs"],
      message: "expected one for each replica",
    }),
  ).min(1),
});

type Planned = Placed & { readonly log_dirs?: readonly string[] };

export async function reassign(options: Options): Promise<void> {
  const { topic = [], partition, replicas, reassignmentJsonFile: path } = options;
  if (options.list || options.verify || options.cancel) return await listOrCancel(options);
  if (!replicas && path === undefined) {
    throw new StartupError("Say where to with --replicas or --reassignment-json-file, or pass --list or --cancel");
  }
  if (path !== undefined && topic.length > 0) {
    throw new StartupError("A plan names its own topics; name none beside it");
  }
  const planned = path === undefined ? undefined : await readPlan(path);
  const topics = planned ? [...new Set(planned.map(({ topic }) => topic))] : someTopics(options);

  await withClient(options, "move the partitions", async (client) => {
    const current = byName(await partitionsNamed(client, topics, partition));
    const underWay = byName(await movesUnderWay(client));
    const wanted = (planned ?? [...current.values()].map((state) => ({ ...state, replicas: replicas! }))).map(
      (target) => {
        const name = nameOf(target);
        const from = underWay.get(name)?.from ?? current.get(name)?.replicaNodes;
        if (!from) throw new StartupError(`Cannot move ${name}: there is no such partition; correct the plan`);
        return { topic: target.topic, partition: target.partition, from, to: target.replicas };
      },
    );
    const placements = await unmet(client, planned?.flatMap(placementsIn) ?? []);
    const onDisks = Map.groupBy(placements, nameOf);
    const moves = wanted.filter((move) =>
      move.from.join() !== move.to.join() || underWay.has(nameOf(move)) || onDisks.has(nameOf(move))
    );
    const withDisks = (move: Move) => ({
      ...move,
      logDirs: (onDisks.get(nameOf(move)) ?? []).map(({ node, path }) => `${node}:${path}`),
    });
    printRows(placements.length > 0 ? moves.map(withDisks) : moves, options, "The partitions are there already.");
    if (options.dryRun || moves.length === 0) return;
    const { length: thinned } = moves.filter(({ from, to }) => to.length < from.length);
    if (thinned > 0) requireConsent(`Leave ${count(thinned, "partition")} with fewer replicas?`, options);
    await carryOut(client, moves, options, placements);
  });
}

function placementsIn({ topic, partition, replicas, log_dirs = [] }: Planned): Placement[] {
  return log_dirs.map((path, at) => ({ topic, partition, node: replicas[at], path })).filter(({ path }) =>
    path !== "any"
  );
}

function listOrCancel(options: Options): Promise<void> {
  return withClient(options, `${options.cancel ? "cancel" : "list"} the moves`, async (client) => {
    const selected = byName(await partitionsNamed(client, options.topic, options.partition));
    const moves = (await movesUnderWay(client)).filter((move) => selected.has(nameOf(move)));
    printRows(moves, options, "No partition is moving.");
    const cancels = options.cancel && moves.length > 0;
    if (cancels) {
      await submit(client, moves.map((move) => ({ ...move, to: null })));
      if (!options.json) print(`Cancelled ${count(moves.length, "move")}.`);
    }
    if ((cancels || options.verify) && await unthrottleIfDone(client) && !options.json) print("Removed the throttle.");
  });
}

async function readPlan(path: string): Promise<Planned[]> {
  try {
    const { partitions } = planShape.parse(await new Response(await Deno.readFile(path)).json());
    if (byName(partitions).size < partitions.length) throw new Error("it names a partition twice");
    return partitions;
  } catch (cause) {
    const [issue] = cause instanceof z.ZodError ? cause.issues : [];
    const reason = issue ? `${issue.path.join(".")}: ${issue.message}` : messageOf(cause);
    const example = '{"partitions":[{"topic":"orders","partition":0,"replicas":[1,2]}]}';
    throw new StartupError(`Cannot use ${path}: ${reason}; a plan looks like ${example}`, { cause });
  }
}
