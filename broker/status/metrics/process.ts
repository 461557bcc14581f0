import type { ProcessFigures } from "../../../host/mod.ts";
import type { MemoryBudget } from "../../base/memory_budget.ts";
import type { Exposition } from "./exposition.ts";

export function exposeMemory(out: Exposition, memory: MemoryBudget): void {
  const shares = Object.entries(memory.shares);
  out.gauge("rivulet_memory_max_bytes", "The memory that the node keeps within.", memory.maxBytes);
  out.gauge(
    "rivulet_memory_share_used_bytes",
    "What a share of the memory holds, by the node's own estimate.",
    shares.map(([share, { usedBytes }]) => [{ share }, usedBytes] as const),
  );
  out.gauge(
    "rivulet_memory_share_limit_bytes",
    "The size of a share of the memory.",
    shares.map(([share, { limitBytes }]) => [{ share }, limitBytes] as const),
  );
}

/** Those named `process_` are the ones that every Prometheus client has. */
export function exposeProcess(out: Exposition, figures: ProcessFigures): void {
  const { cpuMs, collectingMs, loopIdleMs } = figures;
  out.counter("process_cpu_seconds_total", "User and system time of all threads.", cpuMs / 1000);
  out.gauge("process_resident_memory_bytes", "Resident memory.", figures.residentBytes);
  out.gauge("process_open_fds", "Open files and sockets.", figures.openFiles);
  out.gauge("process_max_fds", "The limit on open files and sockets.", figures.maxOpenFiles);
  out.counter("rivulet_disk_read_bytes_total", "Read from disks, not from the page cache.", figures.diskReadBytes);
  out.counter("rivulet_disk_written_bytes_total", "Written to disks.", figures.diskWrittenBytes);
  out.gauge("rivulet_heap_used_bytes", "JavaScript objects, live or not yet collected.", figures.heapUsedBytes);
  out.gauge("rivulet_heap_size_bytes", "The size of the JavaScript heap.", figures.heapTotalBytes);
  out.gauge("rivulet_heap_external_bytes", "Buffers outside the JavaScript heap.", figures.externalBytes);
  out.counter("rivulet_gc_pauses_total", "Garbage collections, since the first scrape.", figures.collections);
  out.counter("rivulet_gc_pause_seconds_total", "Time in garbage collections.", collectingMs / 1000);
  out.histogram("rivulet_event_loop_delay_seconds", "How late a timer fires.", figures.loopDelays);
  out.counter(
    "rivulet_event_loop_idle_seconds_total",
    "Time for which the event loop slept. Its rate is the idle share.",
    loopIdleMs && loopIdleMs / 1000,
  );
}
