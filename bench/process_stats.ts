/** What Linux knows about a process, from /proc. Times have the resolution of a clock tick. */
const TICKS_PER_SECOND = 100;

/** Field numbers in /proc/PID/stat, as proc(5) counts them. */
const STAT = { firstAfterName: 3, userTime: 14, systemTime: 15, startTime: 22 };

/** User and system time of all its threads so far. */
export function cpuSeconds(pid: number): number {
  return statSeconds(pid, STAT.userTime) + statSeconds(pid, STAT.systemTime);
}

export function ageMs(pid: number): number {
  const uptimeSeconds = parseFloat(Deno.readTextFileSync("/proc/uptime"));
  return (uptimeSeconds - statSeconds(pid, STAT.startTime)) * 1000;
}

/** Includes the pages of the executable and of mapped files, as `ps` and `top` do. */
export function residentMegabytes(pid: number): { now: number; peak: number } {
  const status = Deno.readTextFileSync(`/proc/${pid}/status`);
  const megabytes = (field: string): number => Number(new RegExp(`${field}:\\s+(\\d+) kB`).exec(status)![1]) / 1024;
  return { now: megabytes("VmRSS"), peak: megabytes("VmHWM") };
}

/** What it has sent towards a disk, or left in the page cache to go there. Sockets and pipes do not count. */
export function diskBytesWritten(pid: number): number {
  return Number(/^write_bytes: (\d+)/m.exec(Deno.readTextFileSync(`/proc/${pid}/io`))![1]);
}

function statSeconds(pid: number, field: number): number {
  const stat = Deno.readTextFileSync(`/proc/${pid}/stat`);
  const fieldsAfterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return Number(fieldsAfterName[field - STAT.firstAfterName]) / TICKS_PER_SECOND;
}
