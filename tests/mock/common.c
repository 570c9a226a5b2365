/* What every Slurm process exports, and the tools of the three programs. */
#include "mock.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

void fail(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	fputs("FAILED: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	_exit(3);
}

/* As in Slurm a header comes first, so that memory freed by the wrong allocator is noticed. */

struct header {
	size_t mark, size;
};
enum { MARK = 0x67726573 };

void *allocate(size_t size)
{
	struct header *header = calloc(1, sizeof(*header) + size);
	*header = (struct header) {MARK, size};
	return header + 1;
}

size_t slurm_xsize(void *block)
{
	struct header *header = (struct header *) block - 1;
	CHECK(header->mark == MARK);
	return header->size;
}

void slurm_xfree(void **pointer)
{
	if (!*pointer)
		return;
	slurm_xsize(*pointer);
	free((struct header *) *pointer - 1);
	*pointer = NULL;
}

char *slurm_xstrdup(const char *text)
{
	return text ? strcpy(allocate(strlen(text) + 1), text) : NULL;
}

/* The log. */

static _Thread_local char log_text[16384];
_Thread_local bool expects_panic;

static void write_log(const char *format, va_list arguments)
{
	char *line;
	CHECK(vasprintf(&line, format, arguments) >= 0);
	/* The hooks catch panics, and this is the only trace of one. */
	if ((strstr(line, "internal error") && !expects_panic) || strpbrk(line, "\n\r\033"))
		fail("the library logged: %s", line);
	fprintf(stderr, "log: %.300s\n", line);
	size_t used = strlen(log_text);
	snprintf(log_text + used, sizeof(log_text) - used, "%s\n", line);
	free(line);
}

#define LOGGER(name) \
	void name(const char *format, ...) \
	{ \
		va_list arguments; \
		va_start(arguments, format); \
		write_log(format, arguments); \
		va_end(arguments); \
	}
LOGGER(slurm_error)
LOGGER(slurm_info)
LOGGER(slurm_debug)

bool logged(const char *text)
{
	return strstr(log_text, text);
}

void forget_log(void)
{
	log_text[0] = 0;
}

char *slurm_strerror(int code)
{
	return "the mock's error";
}

/* The configuration. Its files are in the working directory. */

slurm_conf_t slurm_conf;

static const char *path_of(const char *name, char path[static 4096])
{
	return strcat(strcat(getcwd(path, 4000), "/"), name);
}

char *slurm_get_extra_conf_path(const char *name)
{
	char path[4096];
	return slurm_xstrdup(path_of(name, path));
}

slurm_conf_t *slurm_conf_lock(void)
{
	return &slurm_conf;
}

void slurm_conf_unlock(void)
{
}

static void configure(void)
{
	static char conf[4096], state[4096];
	slurm_conf.cluster_name = "mock";
	slurm_conf.slurm_user_id = 64030;
	slurm_conf.slurm_conf = (char *) path_of("slurm.conf", conf);
	slurm_conf.state_save_location = (char *) path_of("state", state);
	setenv("SLURM_CONF", conf, 1);
}

/* The plugin. */

static void *library;

/*
 * Only the mock's own processes come here, as the library's children leave by _exit. Those lack their
 * parent's other threads, so whatever these held would seem lost. Their bad accesses still count.
 */
__attribute__((destructor)) static void look_for_leaks(void)
{
	VALGRIND_CLO_CHANGE("--leak-check=full");
}

void load(const char *path)
{
	if (!slurm_conf.slurm_conf)
		configure();
	if (!(library = dlopen(path, RTLD_NOW)))
		fail("%s", dlerror());
	CHECK(!strcmp(hook("plugin_name"), "gresgate"));
	CHECK(!strcmp(hook("plugin_type"), "spank"));
	CHECK(*(uint32_t *) hook("plugin_version") >> 8 == SLURM_VERSION_NUMBER >> 8);
	CHECK(((int (*)(void)) hook("init"))() == SLURM_SUCCESS);
}

void unload(void)
{
	CHECK(((int (*)(void)) hook("fini"))() == SLURM_SUCCESS);
	CHECK(dlclose(library) == 0);
}

void *hook(const char *name)
{
	void *symbol = dlsym(library, name);
	if (!symbol)
		fail("the library does not export %s", name);
	return symbol;
}

/* Threads. */

static void (*thread_work)(int);

static void *run_thread(void *number)
{
	thread_work((intptr_t) number);
	return NULL;
}

void on_threads(void (*work)(int))
{
	pthread_t threads[THREADS];
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 20);
	thread_work = work;
	for (intptr_t i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], &attributes, run_thread, (void *) i) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	pthread_attr_destroy(&attributes);
}

int threads_running(void)
{
	int entries = 0;
	DIR *directory = opendir("/proc/self/task");
	for (struct dirent *entry; (entry = readdir(directory));)
		entries += entry->d_name[0] != '.';
	closedir(directory);
	return entries;
}

static char long_text[5000] = {[0 ... 4998] = '('};

const char *hostile[] = {
	"",
	"%s%s%n \"quoted\" \\ {job.name}",
	"caf\xe9\n\033[2J\xf0\x9f",
	",:,=,&|[",
	"n[1-99999999999]",
	"gres/gpu:-1",
	"gres/gpu:a100:18446744073709551615,gres/gpu:h100:9223372036854775807",
	long_text,
	NULL,
};
