import { StartupError } from "../../host/mod.ts";
import type { Page } from "../../protocol/client/consumer.ts";
import { withClient } from "../connect.ts";
import { planOf, type ReadingOptions } from "../consume/plan.ts";
import { read } from "../consume/reading.ts";
import { EXIT_CODE_FOR_INTERRUPT, interruption } from "../interrupt.ts";
import { LOG_INTERVAL_MS, showProgress } from "../progress.ts";
import { named } from "../wording.ts";
import { Meter } from "./meter.ts";

interface Options extends ReadingOptions {
  readonly numRecords?: number;
  readonly fromLatest?: boolean;
  readonly reportingInterval?: number;
  readonly showDetailedStats?: boolean;
}

export async function consume(options: Options): Promise<void> {
  const { numRecords, fromLatest, showDetailedStats } = options;
  const lineIntervalMs = options.reportingInterval ?? (showDetailedStats ? LOG_INTERVAL_MS : undefined);
  const plan = await planOf({
    ...options,
    fromBeginning: !fromLatest,
    maxMessages: numRecords,
    exitAtEnd: !numRecords && !fromLatest,
  });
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
      using _progress = showProgress(() => meter?.progress() ?? "Waiting for records", lineIntervalMs);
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
