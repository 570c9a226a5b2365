/*
 * client REQUESTS THREADS QUEUE_EVERY
 * Sends slurmctld submissions and updates for 1 to 4 GPUs, and prints a line for each:
 * when it began and ended (microseconds since 1970), the GPUs, Slurm's error number, and 1 for an update.
 *
 * One submission in QUEUE_EVERY is meant for the queue. The others name a licence that does not
 * exist, which Slurm notices only after the hook: they leave no job behind, and print 0 then.
 */
#include <errno.h>
#include <pthread.h>
#include <slurm/slurm.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 11, 0)
#define GPUS "gres:gpu:%d"
#else
#define GPUS "gres/gpu:%d"
#endif

static int requests, queue_every;
static atomic_int next_request;

static long long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* Sets *job to the id of a job that was queued. */
static int submit(char *gpus, int for_queue, uint32_t *job)
{
	static char *environment[] = { "PATH=/bin" };
	submit_response_msg_t *reply = NULL;
	job_desc_msg_t request;

	slurm_init_job_desc_msg(&request);
	request.name = "soak";
	request.user_id = getuid();
	request.group_id = getgid();
	request.work_dir = "/a/directory/whose/name/is/too/long/to/be/kept/inline";
	request.script = "#!/bin/sh\n";
	request.environment = environment;
	request.env_size = 1;
	request.priority = 0;
	request.tres_per_node = gpus;
	request.licenses = for_queue ? NULL : "absent";
	if (slurm_submit_batch_job(&request, &reply))
		return errno == ESLURM_INVALID_LICENSES ? 0 : errno ?: -1;
	if (!reply)
		return -1;
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(25, 11, 0)
	*job = reply->job_id;
#else
	*job = reply->step_id.job_id;
#endif
	slurm_free_submit_response_response_msg(reply);
	return 0;
}

static int update(char *gpus, uint32_t job)
{
	job_desc_msg_t request;

	slurm_init_job_desc_msg(&request);
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(25, 11, 0)
	request.job_id = job;
#else
	request.step_id.job_id = job;
#endif
	request.tres_per_node = gpus;
	return slurm_update_job(&request) ? errno ?: -1 : 0;
}

static void *send_share(void *seed_at)
{
	unsigned seed = (uintptr_t)seed_at;
	uint32_t job = 0;

	while (next_request++ < requests) {
		int count = 1 + rand_r(&seed) % 4, error;
		long long began = microseconds();
		int is_update = job && rand_r(&seed) % 3 == 0;
		char gpus[32];

		snprintf(gpus, sizeof(gpus), GPUS, count);
		if (is_update)
			error = update(gpus, job);
		else
			error = submit(gpus, !job || rand_r(&seed) % queue_every == 0, &job);
		/* A slurmctld that is killed forgets its newest jobs. */
		if (error == ESLURM_INVALID_JOB_ID)
			job = 0;
		printf("%lld %lld %d %d %d\n", began, microseconds(), count, error, is_update);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[64];
	int count = argc == 4 ? atoi(argv[2]) : 0;

	if (count < 1 || count > 64 || (queue_every = atoi(argv[3])) < 1 || !getenv("SLURM_CONF")) {
		fputs("usage: SLURM_CONF=FILE client REQUESTS THREADS QUEUE_EVERY\n", stderr);
		return 2;
	}
	requests = atoi(argv[1]);
	slurm_init(NULL);
	for (intptr_t i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, send_share, (void *)(i + 1)))
			return 1;
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
