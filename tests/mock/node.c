/* node LIBRARY: stands in for slurmd, and drives the SPANK hooks. The test reads the records by job id. */
#include "mock.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int spank_hook(spank_t, int, char **);

static char *arguments[2];
static int argument_count;

/* The library waits only so long for its threads, and under valgrind they may take longer. */
static void settle(void)
{
	while (threads_running() > 1)
		usleep(10000);
}

static void start_slurmd(void)
{
	context = S_CTX_SLURMD;
	forget_log();
	CHECK(((spank_hook *) hook("slurm_spank_init"))(NULL, argument_count, arguments) == SLURM_SUCCESS);
	settle();
}

/* As in Slurm, a prolog or an epilog is a process of its own. */
static pid_t launch(const char *name, uint32_t job, const char *gpus, const char *expected_log)
{
	pid_t child = fork();
	if (child)
		return child;
	context = S_CTX_JOB_SCRIPT;
	forget_log();
	setenv("SLURMD_NODENAME", "n2", 1);
	setenv("SLURM_JOB_USER", hostile[2], 1);
	if (gpus)
		setenv("SLURM_JOB_GPUS", gpus, 1);
	CHECK(((spank_hook *) hook(name))(&(struct spank_handle) {job}, argument_count, arguments) == SLURM_SUCCESS);
	CHECK(logged(expected_log));
	settle();
	exit(0);
}

static int status_of(pid_t child)
{
	int status;
	CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
	return WEXITSTATUS(status);
}

static int prolog(uint32_t job, const char *gpus, const char *grant, const char *expected_log)
{
	controller->grant = grant;
	return status_of(launch("slurm_spank_job_prolog", job, gpus, expected_log));
}

static void healthy_node(void)
{
	start_slurmd();
	CHECK(logged("node n2: configured a100:2,h100:2, detected a100:2,h100:2: ok"));
	CHECK(prolog(1, NULL, NULL, "") == 0);
	CHECK(prolog(0, "0", NULL, "") == 0);
	CHECK(controller->calls == 0);
	/* The environment names only the last type of a job's GPUs. */
	CHECK(prolog(2, "2,3", "gpu:a100:2(IDX:0-1),gpu:h100:2(IDX:2-3)", "granted a100:2,h100:2") == 0);

	pid_t children[THREADS];
	controller->grant = "gpu:a100:0(IDX:),gpu:h100:1(IDX:3)";
	for (int i = 0; i < THREADS; i++)
		children[i] = launch("slurm_spank_job_prolog", 10 + i, "3", "granted h100:1");
	for (int i = 0; i < THREADS; i++)
		CHECK(status_of(children[i]) == 0);
}

static void hostile_jobs(void)
{
	for (int i = 0; hostile[i]; i++)
		CHECK(prolog(20 + i, hostile[i], hostile[i], "") == 0);
	CHECK(prolog(30, "4294967295", "gpu:a100:1(IDX:0-65535)", "unverified") == 0);
	CHECK(prolog(31, "0", NULL, "unverified") == 0);
	controller->is_down = true;
	CHECK(prolog(32, "0", NULL, "unverified") == 0);
	controller->is_down = false;
}

static void card_vanishes(void)
{
	CHECK(unlink("dev/nvidia1") == 0);
	CHECK(status_of(launch("slurm_spank_job_epilog", 2, "2,3", "ended on n2")) == 0);
	CHECK(prolog(3, "1", "gpu:a100:1(IDX:1)", "nvidia1 is missing") == 0);
	CHECK(prolog(4, "0", "gpu:a100:1(IDX:0)", ": ok") == 0);
	CHECK(controller->drains == 0 && controller->requeues == 0);
}

static void acts_when_asked(void)
{
	arguments[0] = "on_mismatch=drain";
	arguments[1] = "publish=extra";
	argument_count = 2;
	strcpy(controller->extra, "{\"rack\":7}");
	CHECK(prolog(5, "1", "gpu:a100:1(IDX:1)", "") == 1);
	CHECK(controller->drains == 1 && controller->requeues == 1 && strstr(controller->reason, "nvidia1"));
	CHECK(strstr(controller->extra, "{\"rack\":7,\"gresgate\":"));
}

static void bad_arguments(void)
{
	arguments[0] = (char *) hostile[2];
	arguments[1] = NULL;
	start_slurmd();
	CHECK(logged("plugstack.conf: ") && logged("detected a100:1,h100:2: missing"));
}

/* slurmd loads PrEp plugins too. */
static void prep_does_nothing(void)
{
	for (int call = 0; call < 5; call++) {
		bool required = false;
		((void (*)(int, bool *)) hook("prep_p_required"))(call, &required);
		CHECK(!required);
	}
	CHECK(((int (*)(void *, void *)) hook("prep_p_prolog"))(NULL, NULL) == SLURM_SUCCESS);
	CHECK(((int (*)(void *, void *)) hook("prep_p_epilog"))(NULL, NULL) == SLURM_SUCCESS);
}

int main(int count, char **words)
{
	controller = mmap(NULL, sizeof(*controller), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	load(words[1]);
	prep_does_nothing();
	healthy_node();
	hostile_jobs();
	card_vanishes();
	acts_when_asked();
	bad_arguments();
	unload();
	return 0;
}
