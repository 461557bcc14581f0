// Preloaded into a broker, this makes every fsync and fdatasync last DELAY_NANOSECONDS longer, as on cheap flash.
// Syncs on different threads wait side by side, where a real device would queue some of them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <time.h>

typedef int sync_function(int descriptor);

static sync_function *libc_fsync, *libc_fdatasync;

__attribute__((constructor)) static void find_libc_functions(void) {
  libc_fsync = dlsym(RTLD_NEXT, "fsync");
  libc_fdatasync = dlsym(RTLD_NEXT, "fdatasync");
}

// The delay comes second, so that a sync does not get to cover what was written while it waited.
static int sync_then_linger(sync_function *sync, int descriptor) {
  int result = sync(descriptor);
  struct timespec left = {DELAY_NANOSECONDS / 1000000000, DELAY_NANOSECONDS % 1000000000};
  // Unlike nanosleep, this leaves the sync's errno alone.
  while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR) continue;
  return result;
}

int fsync(int descriptor) { return sync_then_linger(libc_fsync, descriptor); }

int fdatasync(int descriptor) { return sync_then_linger(libc_fdatasync, descriptor); }
