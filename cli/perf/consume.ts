import { StartupError } from "../../host/mod.ts";
import type { Page } from "../../protocol/client/consumer.ts";
import { withClient } from "../connect.ts";
import { planOf, type ReadingOptions } from "../consume/plan.ts";
import { read } from "../consume/reading.ts";
import { EXIT_CODE_FOR_INTERRUPT, interruption } from "../interrupt.ts";
import { showProgress } from "../progress.ts";
import { named } from "../wording.ts";
import { Meter } from "./meter.ts";

export async function consume(options: ReadingOptions & { numRecords?: number }): Promise<void> {
  const { numRecords } = options;
  const plan = await planOf({ ...options, fromBeginning: true, maxMessages: numRecords, exitAtEnd: !numRecords });
  await withClient(options, `consume ${named("topic", plan.topics)}`, async (client) => {
    const interrupted = interruption("there is no result");
    // From the first fetch on, so that joining a group does not count.
    let meter: Meter | undefined;
    const take = ({ records, fetchMs }: Page) => {
      meter ??= new Meter(performance.now() - fetchMs);
      let [count, bytes] = [0, 0];
      for (const { key, value } of records) {
        count++;
        bytes += (key?.length ?? 0) + (value?.length ?? 0);
      }
      meter.count(count, bytes);
      meter.latencies.add(fetchMs);
    };
    {
      using _progress = showProgress(() => meter?.progress() ?? "Waiting for records");
      await read(client, plan, { take }, interrupted);
    }
    meter?.report(options);
    const found = meter?.records ?? 0;
    if (interrupted.aborted) Deno.exitCode = EXIT_CODE_FOR_INTERRUPT;
    else if (found < (numRecords ?? 1)) {
      throw new StartupError(`Found only ${found} records to read; write more with rivulet perf produce`);
    }
  });
}
