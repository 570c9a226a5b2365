/*
 * job_submit/stopwatch: calls the plugin at $SLURM_CONF.plugin, if there is one, and appends the
 * nanoseconds of each call to $SLURM_CONF.times. Slurm ends its chain of plugins at a refusal, so a
 * second plugin behind the first could not time those.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

const char plugin_name[] = "Stopwatch";
const char plugin_type[] = "job_submit/stopwatch";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static int (*submit)(job_desc_msg_t *, uint32_t, char **);
static int (*modify)(job_desc_msg_t *, void *, uint32_t, char **);
static int samples;

int init(void)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s.times", getenv("SLURM_CONF"));
	samples = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
	snprintf(path, sizeof(path), "%s.plugin", getenv("SLURM_CONF"));
	if (access(path, F_OK))
		return SLURM_SUCCESS;

	void *plugin = dlopen(path, RTLD_LAZY);
	if (!plugin)
		return SLURM_ERROR;
	submit = dlsym(plugin, "job_submit");
	modify = dlsym(plugin, "job_modify");
	return ((int (*)(void))dlsym(plugin, "init"))();
}

static long long nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int job_submit(job_desc_msg_t *job, uint32_t uid, char **message)
{
	long long start = nanoseconds();
	int result = submit ? submit(job, uid, message) : SLURM_SUCCESS;

	dprintf(samples, "%lld\n", nanoseconds() - start);
	return result;
}

/* Slurm 22.05 passes no `message`, and neither plugin looks at it there. */
int job_modify(job_desc_msg_t *change, void *job, uint32_t uid, char **message)
{
	long long start = nanoseconds();
	int result = modify ? modify(change, job, uid, message) : SLURM_SUCCESS;

	dprintf(samples, "%lld\n", nanoseconds() - start);
	return result;
}
