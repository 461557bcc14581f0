import process from "node:process";

const EVENTS_PER_TURN = 5000;

/**
 * Virtual time. It jumps to the next event whenever the promises of the last have run their course, so a test that
 * awaits only simulated things takes no real time to wait.
 */
export class Scheduler {
  nowMs = 0;
  eventCount = 0;
  #heap = [];
  #sequence = 0;
  #isRunning = false;
  #isStopped = false;

  /** `limitMs` turns a story that hangs into a failure. */
  constructor(limitMs, onError) {
    this.limitMs = limitMs;
    this.onError = onError;
  }

  after(delayMs, run) {
    const event = new Timer(this.nowMs + Math.max(0, delayMs), this.#sequence++, run);
    if (event.dueMs < Infinity) this.#push(event);
    if (!this.#isRunning) {
      this.#isRunning = true;
      queueMicrotask(this.#stepWhenIdle);
    }
    return event;
  }

  stop() {
    this.#isStopped = true;
  }

  // A tick that is requested from a microtask runs once no microtask is left.
  #stepWhenIdle = () => process.nextTick(this.#step);

  #step = () => {
    let event;
    while ((event = this.#pop()) && !event.run);
    if (!event || this.#isStopped) return void (this.#isRunning = false);
    this.nowMs = event.dueMs;
    try {
      if (this.nowMs > this.limitMs) throw new Error(`Still running after ${this.limitMs} ms of virtual time`);
      event.run();
    } catch (error) {
      this.stop();
      this.onError(error);
    }
    if (++this.eventCount % EVENTS_PER_TURN === 0) setImmediate(() => queueMicrotask(this.#stepWhenIdle));
    else Promise.resolve().then(this.#stepWhenIdle);
  };

  #push(event) {
    const heap = this.#heap;
    let i = heap.length;
    for (; i > 0 && isBefore(event, heap[(i - 1) >> 1]); i = (i - 1) >> 1) heap[i] = heap[(i - 1) >> 1];
    heap[i] = event;
  }

  #pop() {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop();
    if (heap.length === 0) return first;
    let i = 0;
    for (let child = 1; child < heap.length; i = child, child = 2 * i + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (isBefore(last, heap[child])) break;
      heap[i] = heap[child];
    }
    heap[i] = last;
    return first;
  }
}

class Timer {
  constructor(dueMs, sequence, run) {
    this.dueMs = dueMs;
    this.sequence = sequence;
    this.run = run;
  }

  [Symbol.dispose]() {
    this.run = undefined;
  }
}

function isBefore(a, b) {
  return a.dueMs < b.dueMs || (a.dueMs === b.dueMs && a.sequence < b.sequence);
}
