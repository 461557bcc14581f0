// Preloaded into a process, this stands in for the nameserver of the names that end in ".test". It sends no packets.
// The file that NAMESERVER_FILE names holds a delay in milliseconds and then the addresses, if any, to answer with.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **answer) {
  __typeof__(getaddrinfo) *system_lookup = dlsym(RTLD_NEXT, "getaddrinfo");
  const char *suffix = name ? strrchr(name, '.') : NULL;
  if (!suffix || strcmp(suffix, ".test") != 0) return system_lookup(name, service, hints, answer);

  FILE *file = fopen(getenv("NAMESERVER_FILE"), "r");
  if (!file) return EAI_FAIL;
  unsigned delay_ms = 0;
  *answer = NULL;
  if (fscanf(file, "%u", &delay_ms) == 1) {
    struct addrinfo **tail = answer;
    for (char address[64]; fscanf(file, "%63s", address) == 1 && system_lookup(address, service, hints, tail) == 0;) {
      while (*tail) tail = &(*tail)->ai_next;
    }
  }
  fclose(file);
  usleep(delay_ms * 1000);
  return *answer ? 0 : EAI_AGAIN;
}
