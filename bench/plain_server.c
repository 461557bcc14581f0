// The machine's limit. It appends each frame that it receives to the file that it is given, and answers with an empty one.
// An empty frame has it send the whole file with sendfile. It prints its port, and serves one connection after another.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

static char frame[2 << 20];

static void serve(int client, int file) {
  const uint32_t empty = 0;
  for (uint32_t length; recv(client, &length, 4, MSG_WAITALL) == 4 && (length = ntohl(length)) <= sizeof frame;) {
    if (length == 0) {
      for (off_t sent = 0; sendfile(client, file, &sent, 1 << 30) > 0;);
      return;
    }
    if (recv(client, frame, length, MSG_WAITALL) != length || write(file, frame, length) != length) return;
    if (write(client, &empty, 4) != 4) return;
  }
}

int main(int count, char **arguments) {
  if (count != 2) return 2;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int on = 1, listener = socket(AF_INET, SOCK_STREAM, 0), file = open(arguments[1], O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (file < 0 || bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1)) return perror("plain_server"), 1;
  getsockname(listener, (struct sockaddr *)&address, &size);
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  printf("%d\n", ntohs(address.sin_port));
  fflush(stdout);
  for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) serve(client, file);
}
