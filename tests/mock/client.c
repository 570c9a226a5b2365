/* client LIBRARY: stands in for sbatch and srun, and drives the cli_filter hooks. */
#include "mock.h"

/* Parsed options are names and values in turn, and then NULL. */
static const char *value_of(const char **options, const char *name)
{
	for (; *options; options += 2) {
		if (!strcmp(*options, name))
			return options[1];
	}
	return NULL;
}

bool slurm_option_set_by_env(void *options, int letter)
{
	(void)options;
	(void)letter;
	return false;
}

bool slurm_option_isset(void *options, const char *name)
{
	return value_of(options, name);
}

/* As in Slurm, an option that is not set has text too. */
char *slurm_option_get(void *options, const char *name)
{
	return slurm_xstrdup(value_of(options, name) ?: "1");
}

/* This string alone comes from libc's allocator. */
char *slurm_read_hostfile(const char *path, int wanted)
{
	return strdup("n1,n2,n3");
}

spank_context_t spank_context(void)
{
	return S_CTX_ALLOCATOR;
}

static int filter(const char **options)
{
	forget_log();
	CHECK(((int (*)(void *, bool)) hook("cli_filter_p_setup_defaults"))(options, false) == SLURM_SUCCESS);
	int code = ((int (*)(void *, int)) hook("cli_filter_p_pre_submit"))(options, 0);
	((void (*)(int, uint32_t, uint32_t)) hook("cli_filter_p_post_submit"))(0, 1, NO_VAL);
	CHECK(code == (logged("job refused") ? SLURM_ERROR : SLURM_SUCCESS));
	return code;
}

#define REFUSES(...) (filter((const char *[]) {__VA_ARGS__, NULL}) == SLURM_ERROR)

static void requests(int thread)
{
	CHECK(REFUSES("nodes", "2", "ntasks", "1") && logged("nodes-over-tasks") && logged("help: "));
	CHECK(REFUSES("nodelist", "n[1-2]", "ntasks", "1"));
	CHECK(REFUSES("nodefile", "slurm.conf", "ntasks", "2"));
	CHECK(REFUSES("gpus", "4", "gres", "gpu:1", "ntasks", "2"));
	CHECK(!REFUSES("nodes", "1-2", "ntasks", "1"));
	CHECK(!REFUSES("nodes", "2"));
	CHECK(!REFUSES("nodes", "2", "ntasks", "1", "jobid", "7"));
	CHECK(filter(NULL) == SLURM_SUCCESS);

	static const char *names[THREADS] = {"nodes", "ntasks", "nodelist", "nodefile", "gpus", "gres",
					     "gpus-per-node", "tres-per-task"};
	for (const char **text = hostile; *text; text++)
		filter((const char *[]) {names[thread], *text, "ntasks", "1", "gpus", "2", NULL});
}

int main(int count, char **words)
{
	/* Once as cli_filter, and once as a SPANK plugin. */
	load(words[1]);
	load(words[1]);
	CHECK(((int (*)(spank_t, int, char **)) hook("slurm_spank_init"))(NULL, 0, NULL) == SLURM_SUCCESS);
	CHECK(threads_running() == 1);
	on_threads(requests);
	unload();
	unload();
	return 0;
}
