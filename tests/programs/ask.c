/* Sends an empty query to the daemon whose socket is named, and says whether it answers. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char **argv)
{
    static const char query[] = "Q\0\0\0\0\0\0\0\0\2\0\0\0{}";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int daemon = socket(AF_UNIX, SOCK_STREAM, 0);
    char answer;

    strcpy(address.sun_path + 1, argv[argc - 1]);
    if (connect(daemon, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + strlen(argv[argc - 1])))
        return 1;
    send(daemon, query, sizeof query - 1, MSG_NOSIGNAL);
    puts(recv(daemon, &answer, 1, 0) == 1 ? "answered" : "hung up");
    return 0;
}
