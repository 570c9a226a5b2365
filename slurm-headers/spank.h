/* What the node role needs beyond spank.h. */

/* The NodeName whose NodeHostname is `host`, or NULL. The caller frees it. */
char *slurm_conf_get_nodename(const char *host);

/* The same, for any name that the resolver gives this machine. */
char *slurm_conf_get_aliased_nodename(void);
