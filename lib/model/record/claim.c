#include "lib/model/record/claim.h"

#include <stdlib.h>

void tpu_claim_read(struct tpu_reader *reader, const struct json_object *body, const char *key,
		    struct tpu_claim *claim)
{
	struct json_object *object = tpu_json_member(body, key, json_type_object);

	if (!object)
		return;
	claim->hosts = tpu_read_string(reader, object, "hosts");
	claim->from = tpu_read_time(reader, object, "from");
	claim->until = tpu_read_time(reader, object, "until");
	claim->lapses = tpu_read_time(reader, object, "lapses");
}

void tpu_claim_write(struct json_object *body, const char *key, const struct tpu_claim *claim)
{
	struct json_object *object;

	if (!claim->hosts)
		return;
	object = tpu_json_add_object(body, key);
	tpu_json_set_string(object, "hosts", claim->hosts);
	tpu_write_number(object, "from", claim->from);
	tpu_write_number(object, "until", claim->until);
	tpu_write_number(object, "lapses", claim->lapses);
}

void tpu_claim_clear(struct tpu_claim *claim)
{
	free(claim->hosts);
	*claim = (struct tpu_claim){ 0 };
}
