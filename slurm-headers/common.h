/* Exported by every Slurm process, and absent from the installed headers. */

/* The source of every string that Slurm will own. */
char *slurm_xstrdup(const char *text);

/* Frees *pointer and sets it to NULL. */
void slurm_xfree(void **pointer);

/* The path of a file beside slurm.conf. The caller frees it. */
char *slurm_get_extra_conf_path(const char *name);

/* The running configuration. */
extern slurm_conf_t slurm_conf;

/* A cleared block that Slurm may free. The last three say where it was asked for. */
void *slurm_xcalloc(size_t count, size_t size, bool clear, bool may_fail, const char *file, int line,
		    const char *function);
