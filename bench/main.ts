/** `deno task bench` runs Apache Kafka and the built Rivulet in turn, under the same clients, and compares them. */
import { resolve } from "node:path";
import { Argument, Command, InvalidArgumentError } from "commander";
import { allEnded, Serial } from "../host/async.ts";
import { buildExecutable, DEFAULT_EXECUTABLE } from "../scripts/compile/build.ts";
import { chartOf } from "./chart.ts";
import { type Contender, kafka, rivulet } from "./contenders.ts";
import { describeMachine } from "./machine.ts";
import { explainMissingProgram, obstaclesTo } from "./prerequisites.ts";
import { brokenLimits, type Comparison, formatTable } from "./report.ts";
import { SCENARIOS } from "./scenarios/mod.ts";
import type { Conditions, Scenario } from "./scenarios/scenario.ts";
import { scratchDirectory } from "./scratch.ts";
import { slowSyncEnvironment } from "./slow_sync.ts";

interface Options {
  quick?: boolean;
  slowSync?: number;
  only?: RegExp;
  kafka: boolean;
  executable?: string;
  chart?: string;
  tables?: string;
}

await new Command("deno task bench")
  .addArgument(
    new Argument("[scenarios...]", "by default, all but full-load and soak, which takes over an hour").choices(
      SCENARIOS.map(({ name }) => name),
    ),
  )
  .option("--quick", "use small counts, to check the benchmark itself")
  .option("--slow-sync <ms>", "also measure a Rivulet whose every sync takes this much longer", milliseconds)
  .option("--only <pattern>", "of the shapes in requests and survey, run those whose names match", pattern)
  .option("--no-kafka", "measure Rivulet alone")
  .option("--executable <file>", "measure this build of Rivulet instead of building one")
  .option("--chart <file>", "draw the throughput scenarios as an SVG")
  .option("--tables <file>", "also write the results to this Markdown file, replacing it")
  .addHelpText("after", ["\nScenarios:", ...SCENARIOS.map(({ name, about }) => `  ${name}: ${about}`)].join("\n"))
  .action(bench)
  .parseAsync()
  .catch((error) => {
    const explanation = explainMissingProgram(error);
    if (!explanation) throw error;
    fail([explanation]);
  });

async function bench(names: string[], options: Options): Promise<void> {
  const { quick = false, slowSync, only, executable, chart, tables } = options;
  const scenarios = SCENARIOS.filter(({ name, isLong }) => names.length === 0 ? !isLong : names.includes(name));
  const obstacles = obstaclesTo({ isFullRun: names.length === 0, executable, outputs: [chart, tables] });
  if (obstacles.length > 0) return fail(obstacles);
  if (!executable) await buildExecutable(DEFAULT_EXECUTABLE);

  await using cleanup = new AsyncDisposableStack();
  const scratch = scratchDirectory(cleanup);
  // A self-extracting build unpacks there, not into the user's own cache.
  const env = { XDG_CACHE_HOME: scratch };
  const path = resolve(executable ?? DEFAULT_EXECUTABLE);
  const contenders = {
    kafka: options.kafka ? kafka(env) : undefined,
    rivulet: rivulet(path, env),
    // The delay sets its pace more than the machine does, so one round is enough.
    slowed: slowSync
      ? { ...rivulet(path, { ...env, ...await slowSyncEnvironment(slowSync) }), maxRounds: 1 }
      : undefined,
  };

  const comparisons: Comparison[] = [];
  for (const scenario of scenarios) {
    const startMs = performance.now();
    comparisons.push(await compare(scenario, contenders, { quick, only }));
    console.error(`${scenario.name} took ${Math.round((performance.now() - startMs) / 1000)} s`);
    if (scenarios.length > 1) console.error(formatTable(comparisons.slice(-1)));
  }

  const report = [
    formatTable(comparisons),
    scenarios.map(({ name, about }) => `- ${name}: ${about}`).join("\n"),
    await describeMachine(scratch),
    ...slowSync ? [`"Slowed" is Rivulet with every sync delayed by ${slowSync} ms.`] : [],
    ...quick ? ["A quick run: the counts are too small for the figures to mean anything."] : [],
  ].join("\n\n");
  console.log(`\n${report}`);
  if (tables) await Deno.writeTextFile(tables, `# Benchmark results\n\n${report}\n`);
  if (chart) await draw(comparisons, chart);
  fail(brokenLimits(comparisons));
}

async function draw(comparisons: Comparison[], file: string): Promise<void> {
  const svg = chartOf(comparisons);
  if (svg) await Deno.writeTextFile(file, svg);
  else fail([`Cannot draw ${file}: no throughput scenario was run; name one, such as base`]);
}

function fail(reasons: string[]): void {
  for (const line of reasons) {
    console.error(line);
    Deno.exitCode = 1;
  }
}

async function compare(
  scenario: Scenario,
  contenders: { kafka?: Contender; rivulet: Contender; slowed?: Contender },
  conditions: Omit<Conditions, "turns">,
): Promise<Comparison> {
  const turns = new Serial();
  const comparison: Comparison = { scenario: scenario.name, rivulet: [] };
  const runs: Promise<unknown>[] = [];
  for (const side of ["kafka", "rivulet", "slowed"] as const) {
    const contender = contenders[side];
    if (!contender || (side === "kafka" && scenario.isRivuletAlone)) continue;
    console.error(`${scenario.name}: ${side}`);
    runs.push(scenario.measure(contender, { ...conditions, turns }).then((figures) => comparison[side] = figures));
    if (!scenario.takesTurns) await runs.at(-1);
  }
  await allEnded(runs);
  return comparison;
}

function pattern(text: string): RegExp {
  try {
    return new RegExp(text, "i");
  } catch {
    throw new InvalidArgumentError("Give a regular expression.");
  }
}

function milliseconds(text: string): number {
  const value = Number(text);
  if (!(value > 0 && value <= 1000)) throw new InvalidArgumentError("Give a number above 0, up to 1000.");
  return value;
}
