/* Preloaded into a sandbox's programs, to keep them on 127.0.0.1 whatever the machine is called. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

/* Slurm can listen on every address or on that of the host's name, and has no third setting. */
int gethostname(char *name, size_t size)
{
	snprintf(name, size, "localhost");
	return 0;
}

/* With AI_ADDRCONFIG, which Slurm always sets, a machine without a network resolves nothing. */
int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints, struct addrinfo **found)
{
	__typeof__(getaddrinfo) *next = dlsym(RTLD_NEXT, "getaddrinfo");
	struct addrinfo relaxed;

	if (!hints)
		return next(node, service, NULL, found);
	relaxed = *hints;
	relaxed.ai_flags &= ~AI_ADDRCONFIG;
	return next(node, service, &relaxed, found);
}
