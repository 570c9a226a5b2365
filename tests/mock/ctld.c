/* ctld LIBRARY [policy]: drives job_submit and job_modify, and prints how many decisions it asked for. */
#include "mock.h"

#include <stdatomic.h>
#include <unistd.h>

enum { ROOT = 0, USER = 65534 };

#if SINCE(23, 11)
#define GPU "gres/gpu:"
#else
#define GPU "gres:gpu:"
#endif

static int (*job_submit)(job_desc_msg_t *, uint32_t, char **);
static int (*job_modify)(job_desc_msg_t *, struct job_record *, uint32_t, char **);
static atomic_int decisions;
static _Thread_local char *message;

static void set(char **field, const char *text)
{
	slurm_xfree((void **) field);
	*field = slurm_xstrdup(text);
}

static job_desc_msg_t change(void)
{
	job_desc_msg_t request;
	slurm_init_job_desc_msg(&request);
	request.user_id = request.group_id = USER;
	return request;
}

static job_desc_msg_t job(const char *name, uint32_t nodes, uint32_t tasks, const char *gres)
{
	static char *environment[] = {"TOKEN=SECRET"};
	job_desc_msg_t request = change();
	request.min_nodes = nodes;
	request.num_tasks = tasks;
	request.environment = environment;
	request.env_size = COUNT(environment);
	set(&request.script, "#!/bin/sh\necho SECRET");
	set(&request.name, name);
	set(&request.tres_per_node, gres);
	return request;
}

/* A submission, or with `record` an update. `message` keeps what earlier plugins have said. */
static int call(job_desc_msg_t *request, struct job_record *record, uint32_t sender)
{
	/* Before 23.02 job_modify has no fourth argument, and whatever is in its place must be left alone. */
	bool can_tell = !record || SINCE(23, 2);
	in_hook = true;
	errno = ENOENT;
	int code = record ? job_modify(request, record, sender, can_tell ? &message : (char **) 1) :
			    job_submit(request, sender, &message);
	CHECK(errno == 0);
	in_hook = false;
	decisions++;
	CHECK(code == SLURM_SUCCESS || code == EAGAIN || (code >= 2000 && code < 3000));
	CHECK(code == SLURM_SUCCESS || !can_tell || message);
	CHECK(!message || !strchr(message, '\033'));
	return code;
}

static int decide(job_desc_msg_t request, struct job_record *record, uint32_t sender)
{
	XFREE(message);
	int code = call(&request, record, sender);
	free_strings(&request);
	return code;
}

static void nodes_over_tasks(void)
{
	CHECK(decide(job("refused", 2, 1, NULL), NULL, USER) == ESLURM_BAD_TASK_COUNT);
	CHECK(strstr(message, "nodes-over-tasks") && strstr(message, "help: "));
	CHECK(decide(job("root", 2, 1, NULL), NULL, ROOT) == ESLURM_BAD_TASK_COUNT);
	CHECK(decide(job("plain", 2, 2, NULL), NULL, USER) == SLURM_SUCCESS && !message);

	job_desc_msg_t request = job("after lua", 2, 1, NULL);
	set(&message, "from lua");
	CHECK(call(&request, NULL, USER) == ESLURM_BAD_TASK_COUNT);
	CHECK(!strncmp(message, "from lua\ngresgate: ", 19));
	free_strings(&request);

	struct job_record queued = {job("queued", 1, 1, NULL)};
	queued.request.bitflags = JOB_NTASKS_SET;
	request = change();
	request.min_nodes = 2;
	CHECK(decide(request, &queued, USER) == ESLURM_BAD_TASK_COUNT);
	request.num_tasks = 2;
	CHECK(decide(request, &queued, USER) == SLURM_SUCCESS);
	free_strings(&queued.request);
}

/* The test looks for these two in the records. */
static void recorded_jobs(void)
{
	job_desc_msg_t request = job("exclusive", 1, NO_VAL, NULL);
	request.shared = JOB_SHARED_NONE;
	CHECK(decide(request, NULL, USER) == SLURM_SUCCESS);
	CHECK(decide(job("caf\xe9 %s \"x\"\n", 2, NO_VAL, GPU "a100:2"), NULL, USER) == SLURM_SUCCESS);
}

/* The rules of gresgate.toml in this directory. */
static void site_rules(void)
{
	CHECK(decide(job("greedy", 1, 1, GPU "h100:2"), NULL, USER) == ESLURM_INVALID_GRES);
	CHECK(strstr(message, "greedy may not have 2 h100"));
	CHECK(decide(job("root", 1, 1, GPU "h100:2"), NULL, ROOT) == SLURM_SUCCESS);

	struct job_record queued = {job("rewritten", 1, 1, GPU "tesla:1")};
	set(&queued.request.features, "ib");
	XFREE(message);
	CHECK(call(&queued.request, NULL, USER) == SLURM_SUCCESS);
	CHECK(queued.request.time_limit == 240);
	CHECK(!strcmp(queued.request.tres_per_node, GPU "a100:1"));
	CHECK(!strcmp(queued.request.comment, "a GPU job named rewritten"));
	CHECK(!strcmp(queued.request.features, "ib&gpu"));

	job_desc_msg_t request = change();
	set(&request.tres_per_node, GPU "h100:2");
	CHECK(decide(request, &queued, USER) == ESLURM_INVALID_GRES);
	free_strings(&queued.request);
}

/* A panic refuses a user's update unless the policy says otherwise, and is counted, not recorded. */
static void panics(bool policy_accepts)
{
	struct job_record queued = {change(), .uncopiable = true};
	expects_panic = true;
	forget_log();
	job_desc_msg_t request = change();
	request.time_limit = 5;
	CHECK(decide(request, &queued, USER) == (policy_accepts ? SLURM_SUCCESS : ESLURM_ACCESS_DENIED));
	CHECK(logged("internal error"));
	CHECK(policy_accepts || !SINCE(23, 2) || strstr(message, "gresgate failed on this request"));
	expects_panic = false;
	decisions--;

	/* Neither root's update nor a hold copies the job. */
	CHECK(decide(request, &queued, ROOT) == SLURM_SUCCESS);
	CHECK(decide(change(), &queued, USER) == SLURM_SUCCESS);
}

static void null_arguments(void)
{
	job_desc_msg_t request = job(NULL, 2, 1, NULL);
	CHECK(job_submit(NULL, USER, NULL) == SLURM_SUCCESS);
	CHECK(job_modify(NULL, NULL, USER, NULL) == SLURM_SUCCESS);
	CHECK(job_modify(&request, NULL, USER, NULL) == SLURM_SUCCESS);
	CHECK(job_submit(&request, USER, NULL) == ESLURM_BAD_TASK_COUNT);
	decisions++;
	free_strings(&request);
}

/* Every number at once, with the same bits. */
static job_desc_msg_t with_numbers(uint64_t bits, const char *gres)
{
	job_desc_msg_t r = change();
	r.min_nodes = r.max_nodes = r.num_tasks = r.min_cpus = r.max_cpus = r.time_limit = r.nice = bits;
	r.ntasks_per_node = r.ntasks_per_socket = r.ntasks_per_tres = r.sockets_per_node = bits;
	r.cpus_per_task = r.pn_min_cpus = r.shared = r.core_spec = bits;
	r.pn_min_memory = r.bitflags = bits;
	set(&r.tres_per_task, gres);
	return r;
}

/* As a submission, as an update, and as the job that an update is for. */
static void in_every_place(job_desc_msg_t request, int turn)
{
	struct job_record odd = {request}, plain = {job("plain", 1, 1, GPU "1"), .running = turn % 2};
	job_desc_msg_t *copy = copy_job_record_to_job_desc(&odd), resize = change();
	XFREE(message);
	call(copy, &plain, USER);
	XFREE(copy->environment[0]);
	copy->env_size = 0;
	slurm_free_job_desc_msg(copy);
	resize.num_tasks = 3;
	decide(resize, &odd, USER);
	decide(request, NULL, USER);
	free_strings(&plain.request);
}

static void hostile_requests(int thread)
{
	static const uint64_t numbers[] = {0, 1, 0x7fffffff7fff7fff, UINT64_MAX - 2, UINT64_MAX};
	int turn = 0;
	for (const size_t *at = request_strings; *at != END_OF_STRINGS; at++) {
		for (const char **text = hostile; *text; text++) {
			if (turn++ % THREADS != thread)
				continue;
			job_desc_msg_t request = job("hostile", 1, 1, GPU "1");
			set(&STRING_AT(&request, *at), *text);
			in_every_place(request, turn / THREADS);
		}
	}
	for (size_t i = 0; i < 2 * COUNT(numbers); i++) {
		if (turn++ % THREADS == thread)
			in_every_place(with_numbers(numbers[i / 2], i % 2 ? GPU "4294967295" : NULL), 0);
	}
	XFREE(message);
}

static void side_by_side(int thread)
{
	for (int i = 0; i < 20; i++) {
		bool lawful = (i + thread) % 2;
		int code = decide(job("threaded", 2, lawful ? 2 : 1, GPU "1"), NULL, USER);
		CHECK(code == (lawful ? SLURM_SUCCESS : ESLURM_BAD_TASK_COUNT));
	}
	XFREE(message);
}

static int lines_of(const char *path)
{
	int lines = 0;
	FILE *file = fopen(path, "r");
	for (int byte; file && (byte = getc_unlocked(file)) != EOF;)
		lines += byte == '\n';
	if (file)
		fclose(file);
	return lines;
}

static void await_lines(const char *path, int lines)
{
	for (int second = 0; lines_of(path) < lines; second++) {
		if (second == 600)
			fail("%s has %d lines of %d", path, lines_of(path), lines);
		sleep(1);
	}
}

static void start(const char *library)
{
	load(library);
	job_submit = hook("job_submit");
	job_modify = hook("job_modify");
}

int main(int count, char **words)
{
	start(words[1]);
	panics(count > 2);
	nodes_over_tasks();
	recorded_jobs();
	null_arguments();
	if (count > 2)
		site_rules();
	on_threads(hostile_requests);

	/* A reconfigure: the plugin is unloaded and loaded again, and the partitions are new. */
	unload();
	start(words[1]);
	last_part_update = 2;
	on_threads(side_by_side);

	await_lines("log/gresgate/decisions.jsonl", decisions);
	await_lines("log/gresgate/queue.json", 1);
	XFREE(message);
	printf("%d\n", decisions);
	return 0;
}
