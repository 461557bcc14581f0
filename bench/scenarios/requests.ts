import { catchingUp } from "../background_loads.ts";
import * as shapes from "../replay/shapes.ts";
import { inSteps, type Start, type Step } from "../steps.ts";

const ABOUT = "a C client replays ready-made requests of several shapes, with 100-byte records at acks=all";

/** Shapes that write few bytes get longer rounds, so that the journal turns over during them too. */
const PRODUCE_STEPS: Step[] = [
  // The first warm-up is also that of the JVM.
  { ...shapes.MANY_CONNECTIONS, seconds: 6, warmUpSeconds: 12 },
  { ...shapes.MANY_PARTITIONS, seconds: 2, warmUpSeconds: 2 },
  { ...shapes.SMALL_BATCHES, seconds: 2, warmUpSeconds: 1 },
  { ...shapes.SIX_SMALL_BATCHES, seconds: 1.5, warmUpSeconds: 1 },
  { ...shapes.LARGE_BATCHES, seconds: 1.5, warmUpSeconds: 1 },
];

const startOne: Start = async (contender, cleanup) => {
  const target = cleanup.use(await contender.start());
  return { target, brokers: [target] };
};

const startThree: Start = async (contender, cleanup) => {
  const target = cleanup.use(await contender.startCluster());
  return { target, brokers: target.nodes };
};

export const requests = inSteps("requests", ABOUT, startOne, [
  ...PRODUCE_STEPS,
  { ...shapes.ONE_AT_A_TIME, seconds: 3, warmUpSeconds: 1 },
  { ...shapes.COMMITS, seconds: 6, warmUpSeconds: 15 },
  { ...shapes.FETCHES, seconds: 1, warmUpSeconds: 3 },
]);

export const requestsOnThreeNodes = inSteps(
  "requests-three-nodes",
  `${ABOUT}, and then a new replica catches up; 3 nodes whose CPU is added up`,
  startThree,
  [
    // Three JVMs compile on the same cores, and so take far longer to reach their speed.
    ...PRODUCE_STEPS.map((step) => ({ ...step, warmUpSeconds: Math.max(12, 4 * step.warmUpSeconds) })),
    { name: "A follower catching up", load: catchingUp, seconds: 0, warmUpSeconds: 0 },
  ],
);
