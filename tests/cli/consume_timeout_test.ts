import assert from "node:assert/strict";
import { startRivulet } from "../../scripts/harness/processes.ts";
import { commandsAt, fails, produce, until } from "./support.ts";

const NO_ANSWER = /^Cannot consume topic "orders": No record came in 3000 ms, and no broker answered in 5 s more; /;

for (const [fate, signal] of [["dies", "SIGKILL"], ["falls silent", "SIGSTOP"]]) {
  Deno.test(`--timeout-ms holds when the broker ${fate}: alone, in a group, and while joining one`, async () => {
    await using broker = await startRivulet();
    const { attempt, run, start } = commandsAt(broker);
    await run("produce orders", "a\n");
    const consume = "consume orders --from-beginning --timeout-ms 3000";
    await using absent = start("consume orders --from-beginning --group held");
    await absent.until("its record", () => absent.stdout);
    absent.signal("SIGKILL");
    await using joining = start(`${consume} --group held`);
    await until(async () => /PreparingRebalance/.test((await attempt("groups list")).stdout));
    await using alone = start(consume);
    await using member = start(`${consume} --group own`);
    // Records keep the first from timing out while the second starts.
    await until(() => produce(broker, "orders", "YQ==").then(() => alone.stdout && member.stdout));

    Deno.kill(broker.pid, signal);
    const startMs = performance.now();
    try {
      for (const consumer of [alone, member, joining]) await fails(consumer.wait(), NO_ANSWER);
      assert(performance.now() - startMs < 14_000);
    } finally {
      if (signal === "SIGSTOP") Deno.kill(broker.pid, "SIGCONT");
    }
  });
}

Deno.test("--timeout-ms does not give up on a group that is waiting for a member", async () => {
  await using broker = await startRivulet();
  const { run, start } = commandsAt(broker);
  await run("produce orders", "a\n");
  const consume = "consume orders --from-beginning --group held --command-property enable.auto.commit=false";
  await using absent = start(`${consume} --command-property session.timeout.ms=8000`);
  await absent.until("its record", () => absent.stdout);
  absent.signal("SIGKILL");
  assert.equal(await run(`${consume} --timeout-ms 1`), "a\n");
});
