/* What the allocation role needs. Both structs are the same in every minor release. */

/* What slurmctld hands to a PrEp plugin. Each ends a call that the plugin said would go on. */
struct prep_callbacks {
	void (*prolog_done)(int wait_status, uint32_t job_id, bool timed_out);
	void (*epilog_done)(int wait_status, uint32_t job_id, bool timed_out);
};

/* The first of those, by name. A reconfigure that adds the plugin hands over none. */
void prep_prolog_slurmctld_callback(int wait_status, uint32_t job_id, bool timed_out);

/* What a job_resources_t points to, as scontrol reads it. Each array has an item for each node. */
struct job_layout {
	bitstr_t *cores;
	void *unread1;
	uint32_t unread2;
	void *unread3[2];
	uint16_t *cpus;
	void *unread4[2];
	uint16_t allocation_unit;
	uint64_t *memory;
	void *unread5;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 0)
	uint32_t unread6;
#endif
	uint32_t node_count;
	void *unread7;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
	void *unread8;
#endif
	uint32_t unread9;
	char *nodes;
	uint32_t unread10;
	void *unread11[3];
	uint16_t unread12;
	uint8_t whole_nodes;
};
