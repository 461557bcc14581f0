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
import type { Scenario } from "./scenarios/scenario.ts";
import { scratchDirectory } from "./scratch.ts";
import { slowSyncEnvironment } from "./slow_sync.ts";

interface Options {
  quick?: boolean;
  slowSync?: number;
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
  .option("--slow-sync <ms>", "add this delay to every sync of both brokers, as slow flash would", milliseconds)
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

async function bench(names: string[], { quick = false, slowSync, executable, chart, tables }: Options): Promise<void> {
  const scenarios = SCENARIOS.filter(({ name, isLong }) => names.length === 0 ? !isLong : names.includes(name));
  const obstacles = obstaclesTo({ isFullRun: names.length === 0, executable, outputs: [chart, tables] });
  if (obstacles.length > 0) return fail(obstacles);
  if (!executable) await buildExecutable(DEFAULT_EXECUTABLE);

  await using cleanup = new AsyncDisposableStack();
  const scratch = scratchDirectory(cleanup);
  // A self-extracting build unpacks there, not into the user's own cache.
  const env = { XDG_CACHE_HOME: scratch, ...slowSync ? await slowSyncEnvironment(slowSync) : {} };
  const contenders = { kafka: kafka(env), rivulet: rivulet(resolve(executable ?? DEFAULT_EXECUTABLE), env) };

  const comparisons: Comparison[] = [];
  for (const scenario of scenarios) {
    comparisons.push(await compare(scenario, contenders, quick));
    if (scenarios.length > 1) console.error(formatTable(comparisons.slice(-1)));
  }

  const report = [
    formatTable(comparisons),
    scenarios.map(({ name, about }) => `- ${name}: ${about}`).join("\n"),
    await describeMachine(scratch),
    ...slowSync ? [`Every sync was delayed by ${slowSync} ms.`] : [],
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
  contenders: Record<"kafka" | "rivulet", Contender>,
  quick: boolean,
): Promise<Comparison> {
  const turns = new Serial();
  const measure = (contender: Contender) => {
    console.error(`${scenario.name}: ${contender.name}`);
    return scenario.measure(contender, { quick, turns });
  };
  const kafka = scenario.isRivuletAlone ? Promise.resolve(undefined) : measure(contenders.kafka);
  if (!scenario.takesTurns) await kafka;
  const rivulet = measure(contenders.rivulet);
  await allEnded([kafka, rivulet]);
  return { scenario: scenario.name, kafka: await kafka, rivulet: await rivulet };
}

function milliseconds(text: string): number {
  const value = Number(text);
  if (!(value > 0 && value <= 1000)) throw new InvalidArgumentError("Give a number above 0, up to 1000.");
  return value;
}
