/* What the first release stored opens whole: read and written again, it has lost nothing. */
#include "lib/base/file.h"
#include "lib/model/record/heartbeat.h"
#include "lib/model/record/node.h"
#include "lib/model/record/patch.h"
#include "lib/model/record/tether.h"
#include "lib/reconcile/totals.h"
#include "tests/unit/configs.h"
#include "tools/tpuslice/watch/past_faults.h"

#include <unistd.h>

#define SAMPLES "tests/upgrade/samples-35d7acf"
#define MAX_BYTES (1 << 20)

static char *read_file(const char *path)
{
	struct tpu_error err;
	char *text;

	ck_assert_msg(tpu_file_read(path, MAX_BYTES, &text, NULL, &err) == TPU_OK, "%s", err.text);
	return text;
}

static struct json_object *parse_json(const char *text)
{
	struct json_object *value;

	ck_assert_int_eq(tpu_json_parse(text, strlen(text), &value, NULL), TPU_OK);
	return value;
}

/* Both are JSON after some plain text. Frees written. */
static void assert_same(const char *sample, char *written)
{
	size_t plain = strcspn(sample, "{");
	struct json_object *before, *after;

	ck_assert_ptr_nonnull(written);
	ck_assert_msg(strncmp(sample, written, plain) == 0, "%s became %s", sample, written);
	before = parse_json(sample + plain);
	after = parse_json(written + plain);
	ck_assert_msg(json_object_equal(before, after), "%s became %s", sample, written);
	json_object_put(before);
	json_object_put(after);
	free(written);
}

static void check_lines(const char *path, void (*check)(const char *line))
{
	char *text = read_file(path), *rest;
	char *line = strtok_r(text, "\n", &rest);

	ck_assert_ptr_nonnull(line);
	for (; line; line = strtok_r(NULL, "\n", &rest))
		check(line);
	free(text);
}

static void check_job(const char *line)
{
	char *sites_part = tpu_job_record_write(line, NULL);
	struct tpu_job_record record;
	struct tpu_error err;

	ck_assert_msg(tpu_job_record_read(line, &record, &err) == TPU_OK, "%s", err.text);
	assert_same(line, tpu_job_record_write(sites_part, &record));
	tpu_job_record_clear(&record);
	free(sites_part);
}

static void check_patch(const char *line)
{
	struct tpu_patch patch;

	ck_assert_int_eq(tpu_patch_read(line, &patch, NULL), TPU_OK);
	assert_same(line, tpu_patch_write(&patch));
}

static void check_node(const char *line)
{
	char *sites_part = tpu_node_record_write(line, &(struct tpu_node_record){ 0 });
	struct tpu_node_record record = tpu_node_record_read(line);

	assert_same(line, tpu_node_record_write(sites_part, &record));
	free(sites_part);
}

static void check_owner(const char *line)
{
	struct tpu_owner_tag written;
	struct tpu_owner owner;

	ck_assert(tpu_owner_parse("sandbox", line, &owner));
	written = tpu_owner_format("sandbox", owner);
	ck_assert_str_eq(written.text, line);
}

static void check_tether(const char *line)
{
	struct tpu_tether_text written;
	struct tpu_tether tether;

	ck_assert(tpu_tether_parse(line, &tether));
	written = tpu_tether_format(tether);
	ck_assert_str_eq(written.text, line);
}

START_TEST(job_records)
{
	check_lines(SAMPLES "/jobs.txt", check_job);
}

START_TEST(patches)
{
	check_lines(SAMPLES "/patches.txt", check_patch);
}

START_TEST(node_records)
{
	check_lines(SAMPLES "/nodes.txt", check_node);
}

START_TEST(owner_tag)
{
	check_lines(SAMPLES "/owner.txt", check_owner);
}

START_TEST(tether)
{
	check_lines(SAMPLES "/tether.txt", check_tether);
}

START_TEST(configuration)
{
	char *text = read_file(SAMPLES "/tpuslice.conf");
	struct tpu_config *config = parse_config(text);

	ck_assert_str_eq(config->flattened, text);
	ck_assert_uint_eq(config->inventory.n_named_hosts, 32);
	ck_assert_uint_eq(config->slice_linger_s, 3600);
	ck_assert_uint_eq(config->max_recoveries, 6);
	ck_assert_str_eq(config->chain_epilog, "/bin/true");
	tpu_config_destroy(config);
	free(text);
}

START_TEST(faults)
{
	char *text = read_file(SAMPLES "/faults.json");
	char *settings = read_file(SAMPLES "/tpuslice.conf");
	struct tpu_config *config = parse_config(settings);
	struct tpu_past_faults all[2 * TPU_CUBE_HOSTS] = { 0 };
	struct tpu_heartbeat then;

	ck_assert_int_eq(tpu_heartbeat_load(SAMPLES, &then, NULL), TPU_OK);
	ck_assert_int_eq(tpu_past_faults_parse(text, &config->inventory, all, NULL), TPU_OK);
	assert_same(text, tpu_past_faults_format(all, &config->inventory, then.time));
	tpu_config_destroy(config);
	free(settings);
	free(text);
}

START_TEST(heartbeat)
{
	char *text = read_file(SAMPLES "/heartbeat.json");
	char directory[] = "/tmp/tpuslice-XXXXXX";
	struct tpu_heartbeat beat;

	ck_assert_int_eq(tpu_heartbeat_load(SAMPLES, &beat, NULL), TPU_OK);
	ck_assert(mkdtemp(directory) && chdir(directory) == 0);
	ck_assert_int_eq(tpu_heartbeat_save(directory, &beat, NULL), TPU_OK);
	assert_same(text, read_file("heartbeat.json"));
	ck_assert(unlink("heartbeat.json") == 0 && rmdir(directory) == 0);
	free(text);
}

START_TEST(totals)
{
	char *text = read_file(SAMPLES "/totals.json");
	struct tpu_totals read = { 0 };

	tpu_totals_parse(&read, text);
	assert_same(text, tpu_totals_format(&read));
	free(text);
}

TEST_SUITE("samples", job_records, patches, node_records, owner_tag, tether, configuration, faults,
	   totals, heartbeat)
