// Replays ready-made Kafka requests over loopback, and fails at the first reply that holds an error.
//
//   replay PLAN SECONDS
//
// PLAN, which client.ts writes, is a `struct script` for each connection. When the time is up, it waits for the replies
// that are due, so that its counts are exact, and prints them as JSON.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

enum {
  MAX_CONNECTIONS = 4096,
  MAX_REPLY_BYTES = 4 << 20,
  SILENCE_TIMEOUT_MS = 60000,
  // From this size on, sendfile costs less than a copy.
  SENDFILE_BYTES = 64 << 10,
  // Positions in a frame count its length prefix.
  REQUEST_CORRELATION_ID = 8,
  REPLY_CORRELATION_ID = 4,
};

// The request frames follow it, padded to a multiple of four bytes.
struct script {
  uint32_t port, in_flight, max_requests, min_reply_bytes, frames_bytes, error_code_count;
  uint32_t error_code_positions[];
};

struct connection {
  const struct script *script;
  int socket;
  // The frames are sent in a circle. `sending` is the next to go out, and `awaited` the next to be answered.
  const char *frames, *sending, *awaited;
  size_t sent_bytes;
  uint32_t requests, replies;
  char *received;
  size_t received_bytes;
};

static struct connection connections[MAX_CONNECTIONS];
static int connection_count, plan_file;
static const char *plan;
static size_t unanswered, reply_bytes;
static bool is_time_up;

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static size_t frame_bytes(const char *frame) {
  uint32_t length;
  memcpy(&length, frame, sizeof length);
  return sizeof length + ntohl(length);
}

static const char *frame_after(const struct connection *c, const char *frame) {
  frame += frame_bytes(frame);
  return frame == c->frames + c->script->frames_bytes ? c->frames : frame;
}

static void send_requests(struct connection *c) {
  while (true) {
    bool is_new = c->sent_bytes == 0;
    bool is_window_full = c->requests - c->replies == c->script->in_flight;
    if (is_new && (is_time_up || is_window_full || c->requests == c->script->max_requests)) return;

    size_t left = frame_bytes(c->sending) - c->sent_bytes;
    off_t position = c->sending + c->sent_bytes - plan;
    ssize_t count = left >= SENDFILE_BYTES ? sendfile(c->socket, plan_file, &position, left)
                                           : send(c->socket, plan + position, left, 0);
    if (count < 0 && errno == EAGAIN) return;
    if (count < 0) err(1, "Cannot send to port %u", c->script->port);

    if (is_new) c->requests++, unanswered++;
    c->sent_bytes += count;
    if ((size_t)count == left) c->sending = frame_after(c, c->sending), c->sent_bytes = 0;
  }
}

static void check_reply(const struct connection *c, const char *reply, size_t length) {
  const struct script *script = c->script;
  for (uint32_t index = 0; index < script->error_code_count; index++) {
    size_t at = script->error_code_positions[index];
    int16_t code = at + 2 <= length ? (uint8_t)reply[at] << 8 | (uint8_t)reply[at + 1] : 0;
    if (code != 0) errx(1, "Port %u answered with error code %d", script->port, code);
  }
  if (length < script->min_reply_bytes) errx(1, "Port %u answered with only %zu bytes", script->port, length);
  if (c->replies == c->requests || memcmp(reply + REPLY_CORRELATION_ID, c->awaited + REQUEST_CORRELATION_ID, 4) != 0) {
    errx(1, "Port %u answered another request", script->port);
  }
}

static void receive_replies(struct connection *c) {
  ssize_t count = recv(c->socket, c->received + c->received_bytes, MAX_REPLY_BYTES - c->received_bytes, 0);
  if (count < 0 && errno == EAGAIN) return;
  if (count < 0) err(1, "Cannot receive from port %u", c->script->port);
  if (count == 0) errx(1, "Port %u closed the connection", c->script->port);

  const char *reply = c->received, *end = reply + c->received_bytes + count;
  while (end - reply >= 4) {
    size_t length = frame_bytes(reply);
    if (length > MAX_REPLY_BYTES / c->script->in_flight) errx(1, "Port %u announced %zu bytes", c->script->port, length);
    if (length > (size_t)(end - reply)) break;
    check_reply(c, reply, length);
    c->awaited = frame_after(c, c->awaited);
    c->replies++, unanswered--;
    reply_bytes += length;
    reply += length;
  }
  c->received_bytes = end - reply;
  if (reply != c->received) memmove(c->received, reply, c->received_bytes);
}

static int connect_to(uint32_t port) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int on = 1, result = socket(AF_INET, SOCK_STREAM, 0);
  if (result < 0 || connect(result, (struct sockaddr *)&address, sizeof address)) err(1, "Cannot reach port %u", port);
  setsockopt(result, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  fcntl(result, F_SETFL, O_NONBLOCK);
  return result;
}

static void open_connections(const char *path, int poller) {
  if ((plan_file = open(path, O_RDONLY)) < 0) err(1, "Cannot open %s", path);
  off_t size = lseek(plan_file, 0, SEEK_END);
  if ((plan = mmap(NULL, size, PROT_READ, MAP_SHARED, plan_file, 0)) == MAP_FAILED) err(1, "Cannot map %s", path);

  for (const char *next = plan; next < plan + size;) {
    if (connection_count == MAX_CONNECTIONS) errx(1, "Cannot open more than %d connections", MAX_CONNECTIONS);
    const struct script *script = (const struct script *)next;
    const char *frames = (const char *)&script->error_code_positions[script->error_code_count];
    struct connection *c = &connections[connection_count++];
    *c = (struct connection){script, connect_to(script->port), frames, frames, frames, .received = malloc(MAX_REPLY_BYTES)};
    // Edge triggering is safe with one read for each event, because the buffer holds all replies that can be due.
    struct epoll_event interest = {EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = c}};
    if (!c->received || epoll_ctl(poller, EPOLL_CTL_ADD, c->socket, &interest)) err(1, "Cannot watch a connection");
    next = frames + (script->frames_bytes + 3) / 4 * 4;
  }
}

int main(int count, char **arguments) {
  if (count != 3) errx(2, "Usage: replay PLAN SECONDS");
  signal(SIGPIPE, SIG_IGN);
  const int poller = epoll_create1(0);
  open_connections(arguments[1], poller);

  const double start = seconds_on(CLOCK_MONOTONIC), deadline = start + atof(arguments[2]);
  const double cpu_at_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  for (int index = 0; index < connection_count; index++) send_requests(&connections[index]);
  while (unanswered > 0) {
    static struct epoll_event events[MAX_CONNECTIONS];
    int ready = epoll_wait(poller, events, MAX_CONNECTIONS, SILENCE_TIMEOUT_MS);
    if (ready == 0) errx(1, "No reply came in %d ms", SILENCE_TIMEOUT_MS);
    is_time_up = seconds_on(CLOCK_MONOTONIC) >= deadline;
    for (int index = 0; index < ready; index++) {
      if (events[index].events != EPOLLOUT) receive_replies(events[index].data.ptr);
      send_requests(events[index].data.ptr);
    }
  }

  printf("{\"seconds\": %f, \"cpuSeconds\": %f, \"replyBytes\": %zu, \"replies\": [", seconds_on(CLOCK_MONOTONIC) - start,
         seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_at_start, reply_bytes);
  for (int index = 0; index < connection_count; index++) printf("%s%u", index ? ", " : "", connections[index].replies);
  puts("]}");
}
