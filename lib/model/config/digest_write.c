#include "lib/model/config/digest.h"

#include "lib/model/record/fields.h"

#define WRITE_SETTING(member) tpu_write_number(digest, #member, config->member);

static void write_generation(struct json_object *item, const struct tpu_generation *generation)
{
	tpu_write_text(item, "name", generation->name);
	tpu_write_text(item, "like", generation->like->name);
	tpu_write_number(item, "cores", generation->type_units_per_chip);
	tpu_write_number(item, "max_chips", generation->max_chips);
}

static void write_pod(struct json_object *item, const struct tpu_pod *pod)
{
	tpu_write_text(item, "name", pod->name);
	tpu_write_text(item, "generation", pod->generation->name);
	tpu_write_number(item, "fabric", pod->fabric);
	tpu_write_number(item, "host_chips", pod->chips_per_host);
	tpu_write_number(item, "max_cubes", pod->max_cubes);
	tpu_write_number(item, "first_cube", pod->first_cube);
	tpu_write_number(item, "cubes", pod->n_cubes);
	tpu_write_number(item, "first_fixed", pod->first_fixed);
	tpu_write_number(item, "fixed", pod->n_fixed);
}

static void write_cube(struct json_object *item, const struct tpu_cube *cube)
{
	tpu_write_text(item, "name", cube->name);
	tpu_write_number(item, "pod", cube->pod);
	tpu_write_number(item, "present", cube->present);
	tpu_write_flag(item, "spot", cube->spot);
	tpu_write_number(item, "end", cube->end_time);
}

static void write_fixed(struct json_object *item, const struct tpu_fixed_slice *fixed)
{
	tpu_write_text(item, "name", fixed->name);
	tpu_write_shape(item, "topology", fixed->shape);
	tpu_write_flag(item, "twisted", fixed->twisted);
	tpu_write_number(item, "first_host", fixed->first_host);
	tpu_write_number(item, "hosts", fixed->n_hosts);
}

void tpu_digest_write(struct json_object *digest, const struct tpu_config *config)
{
	const struct tpu_inventory *inventory = &config->inventory;
	struct json_object *fallback = tpu_json_add_array(digest, "fallback");
	struct json_object *generations = tpu_json_add_array(digest, "generations");
	struct json_object *pods = tpu_json_add_array(digest, "pods");
	struct json_object *cubes = tpu_json_add_array(digest, "cubes");
	struct json_object *fixed = tpu_json_add_array(digest, "fixed");
	struct json_object *hosts = tpu_json_add_array(digest, "hosts");

	tpu_write_number(digest, "v", TPU_DIGEST_VERSION);
	TPU_DIGEST_NUMBERS(WRITE_SETTING)
	for (uint32_t i = 0; i < config->default_fallback.n_shapes; i++)
		tpu_write_shape(tpu_json_push_object(fallback), "topology",
				config->default_fallback.shapes[i]);
	for (uint32_t i = 0; i < config->n_generations; i++)
		write_generation(tpu_json_push_object(generations), config->generations[i]);
	for (uint32_t i = 0; i < inventory->n_pods; i++)
		write_pod(tpu_json_push_object(pods), &inventory->pods[i]);
	for (uint32_t i = 0; i < inventory->n_cubes; i++)
		write_cube(tpu_json_push_object(cubes), &inventory->cubes[i]);
	for (uint32_t i = 0; i < inventory->n_fixed; i++)
		write_fixed(tpu_json_push_object(fixed), &inventory->fixed[i]);
	for (uint32_t i = 0; i < inventory->n_named_hosts; i++) {
		struct json_object *item = tpu_json_push_object(hosts);

		tpu_write_number(item, "id", inventory->hosts_by_name[i]);
		tpu_write_text(item, "name", inventory->hosts[inventory->hosts_by_name[i]].name);
	}
}
