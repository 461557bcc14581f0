/** `deno task bench` runs Apache Kafka and the built Rivulet in turn, under the same clients, and compares them. */
import { resolve } from "node:path";
import { Argument, Command, InvalidArgumentError } from "commander";
import { buildExecutable, DEFAULT_EXECUTABLE } from "../scripts/compile/build.ts";
import { kafka, rivulet } from "./contenders.ts";
import { describeMachine } from "./machine.ts";
import { type Comparison, formatTable } from "./report.ts";
import { SCENARIOS } from "./scenarios/mod.ts";
import { slowSyncEnvironment } from "./slow_sync.ts";

interface Options {
  quick?: boolean;
  slowSync?: number;
  executable?: string;
}

await new Command("deno task bench")
  .addArgument(new Argument("[scenarios...]", "all by default").choices(SCENARIOS.map(({ name }) => name)))
  .option("--quick", "use small counts, to check the benchmark itself")
  .option("--slow-sync <ms>", "add this delay to every fsync of both brokers, as slow flash would", milliseconds)
  .option("--executable <file>", "measure this build of Rivulet instead of building one")
  .addHelpText("after", ["\nScenarios:", ...SCENARIOS.map(({ name, about }) => `  ${name}: ${about}`)].join("\n"))
  .action(bench)
  .parseAsync();

async function bench(names: string[], { quick = false, slowSync, executable }: Options): Promise<void> {
  const scenarios = SCENARIOS.filter(({ name }) => names.length === 0 || names.includes(name));
  if (!executable) await buildExecutable(DEFAULT_EXECUTABLE);

  await using cleanup = new AsyncDisposableStack();
  // A self-extracting build unpacks here, not into the user's own cache.
  const scratch = cleanup.adopt(await Deno.makeTempDir(), (path) => Deno.remove(path, { recursive: true }));
  const env = { XDG_CACHE_HOME: scratch, ...slowSync ? await slowSyncEnvironment(slowSync) : {} };
  const contenders = { kafka: kafka(env), rivulet: rivulet(resolve(executable ?? DEFAULT_EXECUTABLE), env) };

  const comparisons: Comparison[] = [];
  for (const scenario of scenarios) {
    console.error(`${scenario.name}: Apache Kafka`);
    const kafka = await scenario.measure(contenders.kafka, { quick });
    console.error(`${scenario.name}: Rivulet`);
    const rivulet = await scenario.measure(contenders.rivulet, { quick });
    comparisons.push({ scenario: scenario.name, kafka, rivulet });
  }

  console.log(`\n${formatTable(comparisons)}\n`);
  for (const { name, about } of scenarios) console.log(`- ${name}: ${about}`);
  console.log(`\n${await describeMachine(scratch)}`);
  if (slowSync) console.log(`Every sync was delayed by ${slowSync} ms.`);
  if (quick) console.log("A quick run: the counts are too small for the figures to mean anything.");
}

function milliseconds(text: string): number {
  const value = Number(text);
  if (!(value > 0 && value <= 1000)) throw new InvalidArgumentError("Give a number above 0, up to 1000.");
  return value;
}
