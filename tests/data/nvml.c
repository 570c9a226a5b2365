/*
 * A stand-in for libnvidia-ml.so.
 *
 * NVML_CARDS lists the cards in the driver's order, separated by semicolons:
 *   name,uuid,bus,minor[,GI:profile]...
 * Each further field is a MIG slice. A card named "lost" has fallen off the bus.
 * NVML_FAULT is hang, crash, exit or unloaded.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15 };
enum { MAX_CARDS = 16, MAX_SLICES = 7 };

struct device {
	char name[96], uuid[96], bus[32];
	unsigned minor, instance, slice_count;
	struct device *slices;
};

struct pci_info {
	char legacy_bus[16];
	unsigned numbers[5];
	char bus[32];
};

static struct device cards[MAX_CARDS], slices[MAX_CARDS][MAX_SLICES];
static unsigned card_count;

static int fault_is(const char *name)
{
	const char *fault = getenv("NVML_FAULT");
	return fault && !strcmp(fault, name);
}

static void add_card(char *fields)
{
	struct device *card = &cards[card_count];
	char *slice;

	card->slices = slices[card_count++];
	snprintf(card->name, sizeof card->name, "%s", strsep(&fields, ","));
	snprintf(card->uuid, sizeof card->uuid, "%s", strsep(&fields, ","));
	snprintf(card->bus, sizeof card->bus, "%s", strsep(&fields, ","));
	card->minor = atoi(strsep(&fields, ","));
	while ((slice = strsep(&fields, ",")) && card->slice_count < MAX_SLICES) {
		struct device *part = &card->slices[card->slice_count++];
		part->instance = atoi(strsep(&slice, ":"));
		snprintf(part->name, sizeof part->name, "%.60s MIG %s", card->name, slice);
		snprintf(part->uuid, sizeof part->uuid, "MIG-%u-%u", card->minor, part->instance);
	}
}

int nvmlInit_v2(void)
{
	char *list = strdup(getenv("NVML_CARDS") ? getenv("NVML_CARDS") : ""), *card;

	if (fault_is("hang")) {
		signal(SIGTERM, SIG_IGN);
		for (;;)
			pause();
	}
	if (fault_is("crash"))
		raise(SIGSEGV);
	if (fault_is("exit"))
		exit(1);
	if (fault_is("unloaded"))
		return DRIVER_NOT_LOADED;
	puts("real drivers chatter too");
	fflush(stdout);
	while ((card = strsep(&list, ";")) && *card && card_count < MAX_CARDS)
		add_card(card);
	return SUCCESS;
}

int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = card_count;
	return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct device **device)
{
	*device = &cards[index];
	return strcmp(cards[index].name, "lost") ? SUCCESS : GPU_IS_LOST;
}

int nvmlDeviceGetName(struct device *device, char *name, unsigned size)
{
	snprintf(name, size, "%s", device->name);
	return SUCCESS;
}

int nvmlDeviceGetUUID(struct device *device, char *uuid, unsigned size)
{
	snprintf(uuid, size, "%s", device->uuid);
	return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(struct device *device, struct pci_info *info)
{
	memcpy(info->bus, device->bus, sizeof info->bus);
	return SUCCESS;
}

int nvmlDeviceGetMinorNumber(struct device *device, unsigned *minor)
{
	*minor = device->minor;
	return SUCCESS;
}

int nvmlDeviceGetMigMode(struct device *device, unsigned *current, unsigned *pending)
{
	*current = *pending = 1;
	return device->slice_count ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(struct device *device, unsigned *count)
{
	(void) device;
	*count = MAX_SLICES;
	return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(struct device *device, unsigned index, struct device **slice)
{
	*slice = &device->slices[index];
	return index < device->slice_count ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetGpuInstanceId(struct device *slice, unsigned *id)
{
	*id = slice->instance;
	return SUCCESS;
}

int nvmlDeviceGetComputeInstanceId(struct device *slice, unsigned *id)
{
	(void) slice;
	*id = 0;
	return SUCCESS;
}
