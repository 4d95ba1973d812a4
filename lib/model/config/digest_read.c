#include "lib/model/config/digest.h"

#include "lib/base/text.h"
#include "lib/model/record/fields.h"

#define NUMBER(key) tpu_read_number(reader, item, key, 0, UINT32_MAX)
#define READ_SETTING(member) config->member = NUMBER(#member);

/* Only what decides its shapes and types: slurmctld never sees a chip. */
static void read_generation(struct tpu_reader *reader, const struct json_object *item)
{
	const struct tpu_generation *like = tpu_generation_find(tpu_json_string(item, "like", ""));
	struct tpu_generation *generation =
		like ? tpu_generation_define(tpu_json_string(item, "name", ""), like) : NULL;

	if (!generation) {
		tpu_reader_refuse(reader, "generations");
		return;
	}
	generation->type_units_per_chip = NUMBER("cores");
	generation->max_chips = NUMBER("max_chips");
}

static void read_pod(struct tpu_reader *reader, const struct json_object *item, void *element)
{
	struct tpu_pod *pod = element;

	*pod = (struct tpu_pod){
		.name = tpu_read_string(reader, item, "name"),
		.generation = tpu_generation_find(tpu_json_string(item, "generation", "")),
		.fabric = tpu_read_number(reader, item, "fabric", 0, TPU_FABRIC_KINDS - 1),
		.chips_per_host = NUMBER("host_chips"),
		.max_cubes = NUMBER("max_cubes"),
		.first_cube = NUMBER("first_cube"),
		.n_cubes = NUMBER("cubes"),
		.first_fixed = NUMBER("first_fixed"),
		.n_fixed = NUMBER("fixed"),
	};
	if (!pod->generation)
		tpu_reader_refuse(reader, "generation");
}

static void read_cube(struct tpu_reader *reader, const struct json_object *item, void *cube)
{
	*(struct tpu_cube *)cube = (struct tpu_cube){
		.name = tpu_read_string(reader, item, "name"),
		.pod = NUMBER("pod"),
		.present = NUMBER("present"),
		.spot = tpu_json_bool(item, "spot"),
		.end_time = tpu_read_time(reader, item, "end"),
	};
}

static void read_fixed(struct tpu_reader *reader, const struct json_object *item, void *fixed)
{
	*(struct tpu_fixed_slice *)fixed = (struct tpu_fixed_slice){
		.name = tpu_read_string(reader, item, "name"),
		.shape = tpu_read_shape(reader, item, "topology"),
		.twisted = tpu_json_bool(item, "twisted"),
		.first_host = NUMBER("first_host"),
		.n_hosts = NUMBER("hosts"),
	};
}

/* The caller frees the result. */
static void *read_all(struct tpu_reader *reader, const struct json_object *items, uint32_t *count,
		      size_t size,
		      void (*read)(struct tpu_reader *, const struct json_object *, void *))
{
	char *elements = tpu_alloc(*count = tpu_json_length(items), size);

	for (uint32_t i = 0; i < *count; i++)
		read(reader, json_object_array_get_idx(items, i), elements + i * size);
	return elements;
}

/* They come in the order of their names. */
static void read_hosts(struct tpu_reader *reader, const struct json_object *items,
		       struct tpu_inventory *inventory)
{
	uint32_t n_ids = inventory->n_cubes * TPU_CUBE_HOSTS;

	inventory->hosts = tpu_alloc(n_ids, sizeof(*inventory->hosts));
	inventory->hosts_by_name = tpu_alloc(tpu_json_length(items), sizeof(uint32_t));
	for (size_t i = 0; n_ids && reader->status == TPU_OK && i < tpu_json_length(items); i++) {
		const struct json_object *item = json_object_array_get_idx(items, i);
		uint32_t id = tpu_read_number(reader, item, "id", 0, n_ids - 1);

		if (reader->status == TPU_OK)
			inventory->hosts[id].name = tpu_read_string(reader, item, "name");
		inventory->hosts_by_name[inventory->n_named_hosts++] = id;
	}
}

enum tpu_status tpu_digest_read(const struct json_object *item, struct tpu_config *config,
				struct tpu_error *err)
{
	struct tpu_reader *reader = &(struct tpu_reader){ .err = err };
	struct tpu_inventory *inventory = &config->inventory;
	struct tpu_fallback *fallback = &config->default_fallback;
	const struct json_object *shapes = tpu_json_member(item, "fallback", json_type_array);
	const struct json_object *generations =
		tpu_json_member(item, "generations", json_type_array);

	tpu_read_number(reader, item, "v", TPU_DIGEST_VERSION, TPU_DIGEST_VERSION);
	TPU_DIGEST_NUMBERS(READ_SETTING)
	for (;
	     fallback->n_shapes < tpu_json_length(shapes) && fallback->n_shapes < TPU_MAX_FALLBACKS;
	     fallback->n_shapes++)
		fallback->shapes[fallback->n_shapes] = tpu_read_shape(
			reader, json_object_array_get_idx(shapes, fallback->n_shapes), "topology");
	for (size_t i = 0; reader->status == TPU_OK && i < tpu_json_length(generations); i++)
		read_generation(reader, json_object_array_get_idx(generations, i));
	inventory->pods = read_all(reader, tpu_json_member(item, "pods", json_type_array),
				   &inventory->n_pods, sizeof(struct tpu_pod), read_pod);
	inventory->cubes = read_all(reader, tpu_json_member(item, "cubes", json_type_array),
				    &inventory->n_cubes, sizeof(struct tpu_cube), read_cube);
	inventory->fixed =
		read_all(reader, tpu_json_member(item, "fixed", json_type_array),
			 &inventory->n_fixed, sizeof(struct tpu_fixed_slice), read_fixed);
	read_hosts(reader, tpu_json_member(item, "hosts", json_type_array), inventory);
	return reader->status;
}
