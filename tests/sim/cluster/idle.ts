/** Has all writers pause for a while, since a write would wake up whatever has stalled for want of one. Readers go on. */
export async function idleNowAndThen(workload) {
  const { world, random } = workload;
  while (await world.sleep(random.between(0, 12_000)), workload.isRunning) {
    using _idle = workload.idle();
    await world.sleep(random.between(1000, 8000));
  }
}
