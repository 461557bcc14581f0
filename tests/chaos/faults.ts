/** What can befall a site of three boxes. Each fault is over by the time that its function returns. */
import { setTimeout as sleep } from "node:timers/promises";
import type { ScratchDisk } from "./scratch_disk.ts";
import { type Node, untilWhole } from "./site.ts";

/** Long enough for a silent node to be taken for dead. */
const STALL_MS = 3000;

export interface Scene {
  /** The victim first. */
  readonly nodes: Node[];
  readonly disks: ScratchDisk[];
  /** Lets a seeded stretch of time pass. */
  linger(): Promise<void>;
  /** Waits until every partition takes writes, and notes how long that took. */
  writesResume(): Promise<void>;
}

export const FAULTS: Record<string, (scene: Scene) => Promise<void>> = {
  async "kill -9"({ nodes: [victim], writesResume, linger }) {
    await victim.kill();
    await writesResume();
    await linger();
    victim.start();
  },

  async "kill -9 of two"({ nodes, writesResume, linger }) {
    const victims = nodes.slice(0, 2);
    await Promise.all(victims.map((victim) => victim.kill()));
    await linger();
    for (const victim of victims) victim.start();
    await writesResume();
  },

  async "SIGSTOP"({ nodes: [victim], writesResume, linger }) {
    victim.signal("SIGSTOP");
    await writesResume();
    await linger();
    victim.signal("SIGCONT");
  },

  // The second hands over while it still has a quorum, so the third knows that it is below its min ISR.
  async "stop of two in turn"({ nodes: [first, second], writesResume, linger }) {
    await first.stop();
    await writesResume();
    await second.stop();
    await linger();
    for (const node of [first, second]) node.start();
    await writesResume();
  },

  // The first is out of the ISR by the time that the second stalls, and must catch up before writes go on.
  async "overlapping SIGSTOP of two in turn"({ nodes: [first, second], writesResume, linger }) {
    first.signal("SIGSTOP");
    await writesResume();
    await linger();
    second.signal("SIGSTOP");
    await sleep(STALL_MS);
    first.signal("SIGCONT");
    await writesResume();
    second.signal("SIGCONT");
  },

  async "overlapping SIGSTOP of two"({ nodes: [first, second], writesResume, linger }) {
    first.signal("SIGSTOP");
    await linger();
    second.signal("SIGSTOP");
    await sleep(STALL_MS);
    await linger();
    first.signal("SIGCONT");
    await linger();
    second.signal("SIGCONT");
    await writesResume();
  },

  "cut off from everything": partition(async ([{ box }]) => {
    await box.drop("input", "iifname eth0");
    await box.drop("output", "oifname eth0");
  }),

  // Clients still reach the victim, which must promise them nothing.
  "cut off from its peers": partition(async ([victim, ...others]) => {
    await victim.box.drop("input", from(others));
    for (const { box } of others) await box.drop("input", from([victim]));
  }),

  "deaf to its peers": partition(([victim, ...others]) => victim.box.drop("input", from(others))),

  "unheard by one peer": partition(([victim, other]) => other.box.drop("input", from([victim]))),

  async "changed address"({ nodes: [victim], writesResume }) {
    await victim.box.takeNewAddress();
    await writesResume();
  },

  async "power cut"({ nodes, disks, writesResume }) {
    // Frozen first, because a sync that the cut interrupts may report success, and a box without power tells nobody.
    for (const node of nodes) node.signal("SIGSTOP");
    for (const disk of disks) disk.cutPower();
    await Promise.all(nodes.map((node) => node.kill()));
    await Promise.all(disks.map((disk) => disk.restorePower()));
    for (const node of nodes) node.start();
    await writesResume();
  },

  async "rolling restart"({ nodes, writesResume }) {
    for (const node of nodes) {
      await node.stop();
      await writesResume();
      node.start();
      await untilWhole(nodes);
    }
  },
};

function partition(cut: (nodes: Node[]) => Promise<void>): (scene: Scene) => Promise<void> {
  return async ({ nodes, writesResume, linger }) => {
    await cut(nodes);
    await writesResume();
    await linger();
    for (const { box } of nodes) await box.heal();
  };
}

function from(nodes: Node[]): string {
  return `ip saddr { ${nodes.map(({ box }) => box.address).join()} }`;
}
