/* What slurmd and its prolog export, and the controller that they talk to. The node is n2. */
#include "mock.h"

#include <stdarg.h>

struct controller *controller;
spank_context_t context;

spank_context_t spank_context(void)
{
	return context;
}

spank_err_t spank_get_item(spank_t handle, spank_item_t item, ...)
{
	if (!handle || !handle->job_id)
		return ESPANK_BAD_ARG;
	CHECK(item == S_JOB_ID || item == S_JOB_UID);
	va_list arguments;
	va_start(arguments, item);
	*va_arg(arguments, uint32_t *) = item == S_JOB_ID ? handle->job_id : 65534;
	va_end(arguments);
	return ESPANK_SUCCESS;
}

char *slurm_conf_get_nodename(const char *host)
{
	return NULL;
}

char *slurm_conf_get_aliased_nodename(void)
{
	return slurm_xstrdup("n2");
}

void slurm_init(const char *path)
{
}

static bool answers(void)
{
	controller->calls++;
	errno = controller->is_down ? SLURMCTLD_COMMUNICATIONS_CONNECTION_ERROR : 0;
	return !controller->is_down;
}

#if SINCE(26, 5)
typedef slurm_step_id_t job_name_t;
#define ID(job) (job).job_id
#else
typedef uint32_t job_name_t;
#define ID(job) (job)
#endif

/* The job holds an h100 on n1, and `controller->grant` on n2. */
int slurm_load_job(job_info_msg_t **out, job_name_t job, uint16_t flags)
{
	static char *grants[2] = {"gpu:h100:1(IDX:2)"};
	static slurm_job_info_t info = {.nodes = "n[1-2]", .gres_detail_cnt = 2, .gres_detail_str = grants};
	if (!answers())
		return SLURM_ERROR;
	CHECK(flags & SHOW_DETAIL);
	grants[1] = (char *) controller->grant;
	info.job_id = ID(job);
	*out = allocate(sizeof(**out));
	**out = (job_info_msg_t) {.record_count = 1, .job_array = &info};
	return SLURM_SUCCESS;
}

void slurm_free_job_info_msg(job_info_msg_t *message)
{
	XFREE(message);
}

int slurm_requeue(job_name_t job, uint32_t flags)
{
	controller->requeues++;
	return answers() ? SLURM_SUCCESS : SLURM_ERROR;
}

int slurm_load_node_single(node_info_msg_t **out, char *name, uint16_t flags)
{
	static node_info_t info = {.name = "n2", .node_state = NODE_STATE_IDLE};
	if (!answers())
		return SLURM_ERROR;
	info.extra = controller->extra;
	*out = allocate(sizeof(**out));
	**out = (node_info_msg_t) {.record_count = 1, .node_array = &info};
	return SLURM_SUCCESS;
}

void slurm_free_node_info_msg(node_info_msg_t *message)
{
	XFREE(message);
}

void slurm_init_update_node_msg(update_node_msg_t *update)
{
	*update = (update_node_msg_t) {.node_state = NO_VAL};
}

int slurm_update_node(update_node_msg_t *update)
{
	if (!answers())
		return SLURM_ERROR;
	CHECK(!strcmp(update->node_names, "n2"));
	if (update->node_state == NODE_STATE_DRAIN) {
		controller->drains++;
		snprintf(controller->reason, sizeof(controller->reason), "%s", update->reason);
	}
	if (update->extra)
		snprintf(controller->extra, sizeof(controller->extra), "%s", update->extra);
	return SLURM_SUCCESS;
}
