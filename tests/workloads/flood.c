/*
 * Sends datagrams to a closed port of this machine, which keeps softirqs busy.
 */
#include <netinet/in.h>
#include <sys/socket.h>

int main(void)
{
	struct sockaddr_in to = { .sin_family = AF_INET,
				  .sin_port = htons(9),
				  .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	while (sendto(fd, "x", 1, 0, (struct sockaddr *)&to, sizeof(to)) == 1)
		;
	return 1;
}
