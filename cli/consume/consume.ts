import { LATEST } from "../../protocol/client/offsets.ts";
import { withClient } from "../connect.ts";
import { interruption } from "../interrupt.ts";
import { note } from "../print.ts";
import { ignoreReaderGone, syncOut, watchReader, writeOut } from "../stdout.ts";
import { named } from "../wording.ts";
import { lineFormatter, type LineOptions } from "./line_format.ts";
import { planOf, type ReadingOptions } from "./plan.ts";
import { read, type Sink } from "./reading.ts";

export async function consume(options: ReadingOptions & LineOptions): Promise<void> {
  const plan = await planOf(options);
  const format = lineFormatter(options, Deno.stdout.isTerminal());
  // A reader that has gone may have left records in the pipe, so nothing more is committed then.
  const sink: Sink = { take: (page) => writeOut(format(page)), check: watchReader(), sync: syncOut };
  await withClient(
    options,
    `consume ${named("topic", plan.topics)}`,
    (client) => read(client, plan, sink, interruption("the latest records may be read again")).catch(ignoreReaderGone),
  );
  if (plan.stopsAtEnd && plan.time === LATEST && plan.offset === undefined && !plan.group) {
    note("Reading started at the end, and so found nothing; add --from-beginning, --offset or --time");
  }
}
