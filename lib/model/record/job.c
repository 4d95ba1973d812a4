#include "lib/model/record/job.h"

#include <stdlib.h>
#include <string.h>

#include "lib/model/record/envelope.h"
#include "lib/model/record/fields.h"

#define VERSION 1
#define MAX_HOST_CHIPS 8

bool tpu_job_record_present(const char *admin_comment)
{
	struct json_object *body;
	enum tpu_status status;

	if (!admin_comment || !strstr(admin_comment, TPU_RECORD_KEY))
		return false;
	/* As tpuslice writes it. Anything else may be the site's own use of the word. */
	if (strstr(admin_comment, TPU_RECORD_KEY ":{\"v\":1,"))
		return true;
	status = tpu_envelope_open(admin_comment, VERSION, &body, NULL);
	json_object_put(body);
	return status != TPU_NOT_FOUND;
}

static void read_request(struct tpu_reader *reader, const struct json_object *body,
			 struct tpu_request *request)
{
	const char *text = tpu_json_string(body, "request", "");
	bool found;

	if (tpu_request_parse(request, text, &found, NULL) != TPU_OK || !request->generation ||
	    !request->topology.n_axes || !request->min_slices)
		tpu_reader_refuse(reader, "request");
}

struct tpu_target tpu_target_of_request(const struct tpu_request *request)
{
	return (struct tpu_target){ tpu_request_least(request), request->min_slices,
				    request->max_slices };
}

struct tpu_shapes tpu_record_shapes(const struct tpu_job_record *record)
{
	struct tpu_shapes asked = tpu_request_shapes(&record->request);
	bool is_open = asked.count > 1 && !tpu_recovery_is_restarting(&record->recovery);
	struct tpu_shapes shapes = { 0 };

	for (uint32_t i = 0; is_open && i < asked.count; i++)
		if (tpu_shape_chips(asked.at[i]) >= tpu_shape_chips(record->target.shape) &&
		    !tpu_shape_equal(asked.at[i], record->target.shape))
			shapes.at[shapes.count++] = asked.at[i];
	shapes.at[shapes.count++] = record->target.shape;
	return shapes;
}

uint32_t tpu_record_most_hosts(const struct tpu_job_record *record)
{
	struct tpu_shape shape =
		record->request.smaller.count ? record->request.topology : record->target.shape;

	return record->target.max_slices * tpu_shape_hosts(shape, record->chips_per_host);
}

bool tpu_target_equal(struct tpu_target a, struct tpu_target b)
{
	return tpu_shape_equal(a.shape, b.shape) && a.min_slices == b.min_slices &&
	       a.max_slices == b.max_slices;
}

static void read_target(struct tpu_reader *reader, const struct json_object *object,
			struct tpu_target *target)
{
	if (!object)
		return;
	target->shape = tpu_read_shape(reader, object, "topology");
	target->min_slices = tpu_read_number(reader, object, "min_slices", 1, TPU_MAX_SLICES);
	target->max_slices =
		tpu_read_number(reader, object, "max_slices", target->min_slices, TPU_MAX_SLICES);
}

static void read_grant(struct tpu_reader *reader, const struct json_object *object,
		       struct tpu_grant *grant)
{
	struct json_object *slices = tpu_json_member(object, "slices", json_type_array);
	size_t n_slices = tpu_json_length(slices);

	if (!object)
		return;
	grant->restart_count = tpu_read_number(reader, object, "restart", 0, UINT16_MAX);
	grant->shape = tpu_read_shape(reader, object, "topology");
	if (n_slices < 1 || n_slices > TPU_MAX_SLICES) {
		tpu_reader_refuse(reader, "slices");
		return;
	}
	grant->slices = tpu_alloc(n_slices, sizeof(*grant->slices));
	grant->n_slices = n_slices;
	for (size_t i = 0; i < n_slices; i++) {
		struct json_object *item = json_object_array_get_idx(slices, i);
		struct tpu_granted_slice *slice = &grant->slices[i];
		const char *name = tpu_json_string(item, "name", "");

		if (!*name || !tpu_copy(slice->name.text, sizeof(slice->name.text), name))
			tpu_reader_refuse(reader, "name");
		slice->pod = tpu_read_string(reader, item, "pod");
		slice->cubes = tpu_read_string(reader, item, "cubes");
		slice->hosts = tpu_read_string(reader, item, "hosts");
		slice->twisted = tpu_json_bool(item, "twisted");
		slice->reused = tpu_json_bool(item, "reused");
	}
}

static void read_next(struct tpu_reader *reader, const struct json_object *object,
		      struct tpu_next *next)
{
	read_grant(reader, object, &next->grant);
	next->cause = tpu_cause_find(tpu_json_string(object, "cause", ""));
	tpu_read_line(object, "detail", next->detail, sizeof(next->detail));
	tpu_read_line(object, "suspects", next->suspects, sizeof(next->suspects));
}

enum tpu_status tpu_job_record_read(const char *admin_comment, struct tpu_job_record *record,
				    struct tpu_error *err)
{
	struct tpu_reader reader = { .err = err };
	struct json_object *body;

	*record = (struct tpu_job_record){ 0 };
	reader.status = tpu_envelope_open(admin_comment, VERSION, &body, err);
	if (reader.status != TPU_OK)
		return reader.status;
	read_request(&reader, body, &record->request);
	record->chips_per_host = tpu_read_number(&reader, body, "host_chips", 1, MAX_HOST_CHIPS);
	record->target = tpu_target_of_request(&record->request);
	read_target(&reader, tpu_json_member(body, "target", json_type_object), &record->target);
	read_grant(&reader, tpu_json_member(body, "grant", json_type_object), &record->grant);
	tpu_claim_read(&reader, body, "hold", &record->claim);
	tpu_claim_read(&reader, body, "clearing", &record->clearing);
	read_next(&reader, tpu_json_member(body, "next", json_type_object), &record->next);
	record->n_named_ahead = tpu_read_number(&reader, body, "named_ahead", 0, UINT32_MAX);
	record->waiter = tpu_read_number(&reader, body, "waiter", 0, UINT32_MAX);
	tpu_history_read(&reader, body, &record->history);
	tpu_recovery_read(&reader, body, tpu_history_back(&record->history, 0), &record->recovery);
	json_object_put(body);
	if (reader.status != TPU_OK)
		tpu_job_record_clear(record);
	return reader.status;
}

static void write_request(struct json_object *body, const struct tpu_request *request)
{
	struct tpu_text text = { 0 };

	tpu_request_format(request, &text);
	tpu_json_set_string(body, "request", tpu_text_peek(&text));
	tpu_text_clear(&text);
}

static void write_target(struct json_object *object, struct tpu_target target)
{
	tpu_write_shape(object, "topology", target.shape);
	tpu_write_number(object, "min_slices", target.min_slices);
	tpu_write_number(object, "max_slices", target.max_slices);
}

static void write_grant(struct json_object *object, const struct tpu_grant *grant)
{
	struct json_object *slices;

	tpu_write_number(object, "restart", grant->restart_count);
	tpu_write_shape(object, "topology", grant->shape);
	slices = tpu_json_add_array(object, "slices");
	for (uint32_t i = 0; i < grant->n_slices; i++) {
		const struct tpu_granted_slice *slice = &grant->slices[i];
		struct json_object *item = tpu_json_push_object(slices);

		tpu_json_set_string(item, "name", slice->name.text);
		tpu_json_set_string(item, "pod", slice->pod);
		tpu_json_set_string(item, "cubes", slice->cubes);
		tpu_json_set_string(item, "hosts", slice->hosts);
		tpu_write_flag(item, "twisted", slice->twisted);
		tpu_write_flag(item, "reused", slice->reused);
	}
}

static void write_next(struct json_object *object, const struct tpu_next *next)
{
	write_grant(object, &next->grant);
	tpu_write_text(object, "cause", tpu_cause_name(next->cause));
	tpu_write_text(object, "detail", next->detail);
	tpu_write_text(object, "suspects", next->suspects);
}

static void write_record(struct json_object *body, const struct tpu_job_record *record)
{
	bool on_request = tpu_target_equal(record->target, tpu_target_of_request(&record->request));

	write_request(body, &record->request);
	tpu_write_number(body, "host_chips", record->chips_per_host);
	if (!on_request)
		write_target(tpu_json_add_object(body, "target"), record->target);
	if (record->grant.n_slices)
		write_grant(tpu_json_add_object(body, "grant"), &record->grant);
	tpu_claim_write(body, "hold", &record->claim);
	tpu_claim_write(body, "clearing", &record->clearing);
	if (record->next.grant.n_slices)
		write_next(tpu_json_add_object(body, "next"), &record->next);
	tpu_write_number(body, "named_ahead", record->n_named_ahead);
	tpu_write_number(body, "waiter", record->waiter);
	tpu_history_write(body, &record->history);
	tpu_recovery_write(body, &record->recovery);
}

char *tpu_job_record_write(const char *admin_comment, const struct tpu_job_record *record)
{
	struct json_object *body;
	char *written;

	if (!record)
		return tpu_envelope_seal(admin_comment, NULL);
	body = tpu_envelope_body(VERSION);
	write_record(body, record);
	written = tpu_envelope_seal(admin_comment, body);
	json_object_put(body);
	return written;
}

const struct tpu_granted_slice *tpu_grant_find_tag(const struct tpu_grant *grant, const char *tag)
{
	for (uint32_t i = 0; i < grant->n_slices; i++)
		if (strcmp(grant->slices[i].name.text, tag) == 0)
			return &grant->slices[i];
	return NULL;
}

bool tpu_grant_names(const struct tpu_grant *grant, const char *tag)
{
	return tpu_grant_find_tag(grant, tag) != NULL;
}

const struct tpu_granted_slice *tpu_grant_find(const struct tpu_grant *grant,
					       struct tpu_shape shape, const char *hosts)
{
	for (uint32_t i = 0; i < grant->n_slices && tpu_shape_equal(grant->shape, shape); i++)
		if (strcmp(grant->slices[i].hosts, hosts) == 0)
			return &grant->slices[i];
	return NULL;
}

void tpu_grant_add(struct tpu_grant *grant, const struct tpu_granted_slice *slice)
{
	grant->slices = tpu_resize(grant->slices, grant->n_slices + 1, sizeof(*slice));
	grant->slices[grant->n_slices++] =
		(struct tpu_granted_slice){ slice->name, tpu_strdup(slice->pod),
					    tpu_strdup(slice->cubes), tpu_strdup(slice->hosts),
					    .twisted = slice->twisted };
}

void tpu_job_record_drop_claim(struct tpu_job_record *record)
{
	tpu_claim_clear(&record->claim);
	tpu_grant_clear(&record->next.grant);
	record->next = (struct tpu_next){ 0 };
}

void tpu_grant_clear(struct tpu_grant *grant)
{
	for (uint32_t i = 0; i < grant->n_slices; i++) {
		free(grant->slices[i].pod);
		free(grant->slices[i].cubes);
		free(grant->slices[i].hosts);
	}
	free(grant->slices);
	*grant = (struct tpu_grant){ 0 };
}

void tpu_job_record_clear(struct tpu_job_record *record)
{
	tpu_grant_clear(&record->grant);
	tpu_job_record_drop_claim(record);
	tpu_claim_clear(&record->clearing);
	free(record->history.attempts);
	free(record->recovery.dead_hosts);
	*record = (struct tpu_job_record){ 0 };
}
