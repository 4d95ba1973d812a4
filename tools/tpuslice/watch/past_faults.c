#include "tools/tpuslice/watch/past_faults.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/model/record/fields.h"

#define VERSION 1
#define GROWTH 4

static bool is_forgotten(const struct tpu_past_faults *past_faults, time_t now)
{
	return !past_faults->count || now - past_faults->last_time > TPU_FAULT_MEMORY_S;
}

void tpu_past_faults_add(struct tpu_past_faults *past_faults, const struct tpu_config *config,
			 bool unexplained, time_t now)
{
	uint64_t probation_s = config->probation_s;

	past_faults->count = is_forgotten(past_faults, now) ? 1 : past_faults->count + 1;
	past_faults->last_time = now;
	if (past_faults->count == 1 && !unexplained)
		probation_s = 0;
	for (uint32_t i = 2; i < past_faults->count && probation_s < config->max_probation_s; i++)
		probation_s *= GROWTH;
	past_faults->probation_s = MIN(probation_s, config->max_probation_s);
}

void tpu_past_faults_release(struct tpu_past_faults *past_faults)
{
	*past_faults = (struct tpu_past_faults){ .count = past_faults->count,
						 .last_time = past_faults->last_time,
						 .resume_time = past_faults->resume_time };
}

bool tpu_past_faults_equal(const struct tpu_past_faults *a, const struct tpu_past_faults *b)
{
	return a->count == b->count && a->last_time == b->last_time && a->out == b->out &&
	       a->probation_s == b->probation_s && a->healthy_since == b->healthy_since;
}

static void write_host(struct json_object *host, const struct tpu_past_faults *past_faults)
{
	tpu_write_number(host, "faults", past_faults->count);
	tpu_write_number(host, "last_fault", past_faults->last_time);
	tpu_write_flag(host, "out", past_faults->out);
	tpu_write_number(host, "probation", past_faults->probation_s);
	tpu_write_number(host, "healthy_since", past_faults->healthy_since);
}

char *tpu_past_faults_format(const struct tpu_past_faults *all,
			     const struct tpu_inventory *inventory, time_t now)
{
	struct json_object *file = json_object_new_object();
	struct json_object *hosts;
	const char *text;
	char *copy;

	tpu_json_set_int(file, "v", VERSION);
	hosts = tpu_json_add_object(file, "hosts");
	for (uint32_t i = 0; i < inventory->n_named_hosts; i++) {
		uint32_t id = inventory->hosts_by_name[i];

		if (all[id].out || !is_forgotten(&all[id], now))
			write_host(tpu_json_add_object(hosts, inventory->hosts[id].name), &all[id]);
	}
	text = tpu_json_text(file);
	copy = tpu_strdup(text);
	json_object_put(file);
	return copy;
}

static enum tpu_status read_hosts(struct json_object *hosts, const struct tpu_inventory *inventory,
				  struct tpu_past_faults *all, struct tpu_error *err)
{
	struct tpu_reader reader = { .err = err };
	struct json_object_iter host;

	json_object_object_foreachC(hosts, host)
	{
		uint32_t id = tpu_inventory_host(inventory, host.key);
		struct tpu_past_faults past_faults = {
			.count = tpu_read_number(&reader, host.val, "faults", 0, INT32_MAX),
			.last_time = tpu_read_time(&reader, host.val, "last_fault"),
			.out = tpu_json_bool(host.val, "out"),
			.probation_s =
				tpu_read_number(&reader, host.val, "probation", 0, INT32_MAX),
			.healthy_since = tpu_read_time(&reader, host.val, "healthy_since"),
		};

		if (id != TPU_NO_HOST && reader.status == TPU_OK)
			all[id] = past_faults;
	}
	return reader.status;
}

enum tpu_status tpu_past_faults_parse(const char *text, const struct tpu_inventory *inventory,
				      struct tpu_past_faults *all, struct tpu_error *err)
{
	struct json_object *file;
	struct json_object *hosts;
	enum tpu_status status = tpu_json_parse(text, strlen(text), &file, err);

	if (status != TPU_OK)
		return status;
	hosts = tpu_json_member(file, "hosts", json_type_object);
	if (tpu_json_int(file, "v", 0) != VERSION || !hosts)
		status = tpu_fail(err, TPU_BAD_INPUT, "not a fault history of version %d", VERSION);
	else
		status = read_hosts(hosts, inventory, all, err);
	json_object_put(file);
	return status;
}
