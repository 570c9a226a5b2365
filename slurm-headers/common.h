/* Exported by every Slurm process, and absent from the installed headers. */

/* The source of every string that Slurm will own. */
char *slurm_xstrdup(const char *text);

/* Frees *pointer and sets it to NULL. */
void slurm_xfree(void **pointer);

/* The path of a file beside slurm.conf. The caller frees it. */
char *slurm_get_extra_conf_path(const char *name);

/* The running configuration. */
extern slurm_conf_t slurm_conf;
