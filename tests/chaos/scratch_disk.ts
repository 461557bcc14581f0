/**
 * A small ext4 disk on a loop device, whose power can be cut. `kill -9` leaves the page cache intact, so it cannot
 * reveal a missing sync. This can. Needs root.
 */
import { closeSync, existsSync, fstatSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../scripts/harness/command.ts";

const EXT4_IOC_SHUTDOWN = 0x8004587dn;
/** Stop at once, writing out neither data nor the journal. */
const EXT4_GOING_FLAGS_NOLOGFLUSH = 2;

export const canMakeDisks = Deno.build.os === "linux" && Deno.uid() === 0;

export class ScratchDisk implements AsyncDisposable {
  /** Where the disk is mounted. */
  readonly path: string;
  readonly #image: string;
  readonly #home: string;

  private constructor(home: string) {
    this.#home = home;
    this.#image = join(home, "disk.img");
    this.path = join(home, "mount");
  }

  static async make(megabytes: number): Promise<ScratchDisk> {
    await using cleanup = new AsyncDisposableStack();
    const disk = cleanup.use(new ScratchDisk(await Deno.realPath(await Deno.makeTempDir({ prefix: "rivulet-disk-" }))));
    await Deno.mkdir(disk.path);
    // A broker notes which disks it needs, and must not do so in the home of whoever runs the tests.
    Deno.env.set("XDG_STATE_HOME", join(disk.#home, "state"));
    // The kernel would otherwise zero the inode tables later, among the writes that the benchmark counts.
    await run(["mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0", disk.#image, `${megabytes}M`]);
    await disk.#mount();
    cleanup.move();
    return disk;
  }

  /**
   * Whatever was not synced is lost, and all later I/O fails. A sync that is under way may still report success for
   * bytes that it lost, so believe nothing that a process says after this call.
   */
  cutPower(): void {
    using cleanup = new DisposableStack();
    const descriptor = cleanup.adopt(openSync(this.path, "r"), closeSync);
    // The call stops whichever file system the descriptor is on, so that very descriptor is what gets checked.
    this.#requireOwn(fstatSync(descriptor).dev);
    const libc = Deno.dlopen("libc.so.6", { ioctl: { parameters: ["i32", "u64", "buffer"], result: "i32" } });
    cleanup.defer(() => libc.close());
    if (libc.symbols.ioctl(descriptor, EXT4_IOC_SHUTDOWN, Uint32Array.of(EXT4_GOING_FLAGS_NOLOGFLUSH)) !== 0) {
      throw new Error(`Cannot cut the power of ${this.path}: the kernel refused to shut its file system down`);
    }
  }

  /** Brings the disk back as a reboot would find it. The processes that were using it must have ended. */
  async restorePower(): Promise<void> {
    await this.#unmount();
    await this.#mount();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const mounted = existsSync(this.path) && Deno.statSync(this.path).dev !== Deno.statSync(this.#home).dev;
    if (mounted) await this.#unmount();
    await Deno.remove(this.#home, { recursive: true });
  }

  async #mount(): Promise<void> {
    await run(["mount", "-o", "loop", this.#image, this.path]);
  }

  async #unmount(): Promise<void> {
    this.#requireOwn(Deno.statSync(this.path).dev);
    await run(["umount", this.path]);
  }

  #requireOwn(device: number): void {
    if (loopBackingFile(device) !== this.#image) throw new Error(`${this.path} is not the disk that was made there`);
  }
}

function loopBackingFile(device: number): string | undefined {
  // Linux keeps the major number between the low byte of the minor number and the rest of it.
  const major = (device >>> 8) & 0xfff;
  const minor = (device & 0xff) | ((device >>> 20) << 8);
  const attribute = `/sys/dev/block/${major}:${minor}/loop/backing_file`;
  return existsSync(attribute) ? readFileSync(attribute, "utf8").trimEnd() : undefined;
}
