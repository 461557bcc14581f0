// Preloaded into a broker, this makes every call that makes data durable last DELAY_NANOSECONDS longer, as on cheap flash:
// fsync, fdatasync, and pwrite to a descriptor that was opened with O_DSYNC or O_SYNC, as the journal's is.
// Syncs on different threads wait side by side, where a real device would queue some of them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

static typeof(fsync) *libc_fsync, *libc_fdatasync;
static typeof(pwrite64) *libc_pwrite64;

__attribute__((constructor)) static void find_libc_functions(void) {
  libc_fsync = dlsym(RTLD_NEXT, "fsync");
  libc_fdatasync = dlsym(RTLD_NEXT, "fdatasync");
  libc_pwrite64 = dlsym(RTLD_NEXT, "pwrite64");
}

// The delay comes after the call, so that a sync does not get to cover what was written while it waited.
static ssize_t linger(ssize_t result) {
  struct timespec left = {DELAY_NANOSECONDS / 1000000000, DELAY_NANOSECONDS % 1000000000};
  // Unlike nanosleep, this leaves the call's errno alone.
  while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR) continue;
  return result;
}

int fsync(int descriptor) { return linger(libc_fsync(descriptor)); }

int fdatasync(int descriptor) { return linger(libc_fdatasync(descriptor)); }

ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off64_t position) {
  ssize_t result = libc_pwrite64(descriptor, bytes, count, position);
  // O_SYNC includes the bit of O_DSYNC.
  return result > 0 && fcntl(descriptor, F_GETFL) & O_DSYNC ? linger(result) : result;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t position) {
  return pwrite64(descriptor, bytes, count, position);
}
