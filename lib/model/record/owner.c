#include "lib/model/record/owner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "lib/base/text.h"

/* Leaves room for 10 digits of job id, 5 of restart count and 3 of slice index. */
#define NAME_CHARACTERS 11

struct prefix {
	char text[sizeof("ts1--12345678") + NAME_CHARACTERS];
};

static struct prefix cluster_prefix(const char *cluster)
{
	char name[NAME_CHARACTERS + 1] = "";
	uint64_t hash = tpu_hash(cluster);
	struct prefix prefix;
	size_t length = 0;

	for (; *cluster && length < NAME_CHARACTERS; cluster++) {
		if (*cluster >= 'A' && *cluster <= 'Z')
			name[length++] = (char)(*cluster - 'A' + 'a');
		else if ((*cluster >= 'a' && *cluster <= 'z') ||
			 (*cluster >= '0' && *cluster <= '9'))
			name[length++] = *cluster;
	}
	snprintf(prefix.text, sizeof(prefix.text), "ts1-%s%s%08x", name, length ? "-" : "",
		 (uint32_t)(hash ^ hash >> 32));
	return prefix;
}

struct tpu_owner_tag tpu_owner_format(const char *cluster, struct tpu_owner owner)
{
	struct tpu_owner_tag tag;
	char text[2 * sizeof(tag.text)];

	snprintf(text, sizeof(text), "%s-j%u-r%u-s%u", cluster_prefix(cluster).text, owner.job_id,
		 owner.restart_count, owner.slice_index);
	tpu_copy(tag.text, sizeof(tag.text), text);
	return tag;
}

bool tpu_owner_format_anonymous(const char *cluster, struct tpu_owner_tag *tag)
{
	uint32_t drawn[2];

	if (getrandom(drawn, sizeof(drawn), GRND_NONBLOCK) != sizeof(drawn))
		return false;
	/* 1, 10 and 7 digits fill the same room. */
	*tag = tpu_owner_format(cluster, (struct tpu_owner){ 0, drawn[0], drawn[1] % 10000000 });
	return true;
}

static bool take_number(const char **cursor, const char *label, uint32_t *number)
{
	char *end;

	if (!tpu_starts_with(*cursor, label))
		return false;
	*number = (uint32_t)strtoul(*cursor + strlen(label), &end, 10);
	*cursor = end;
	return true;
}

bool tpu_owner_parse(const char *cluster, const char *tag, struct tpu_owner *owner)
{
	struct prefix prefix = cluster_prefix(cluster);
	const char *cursor;

	if (!tpu_starts_with(tag, prefix.text))
		return false;
	cursor = tag + strlen(prefix.text);
	/* The round trip refuses signs, leading zeros, overflow and trailing text. */
	return take_number(&cursor, "-j", &owner->job_id) &&
	       take_number(&cursor, "-r", &owner->restart_count) &&
	       take_number(&cursor, "-s", &owner->slice_index) &&
	       strcmp(tpu_owner_format(cluster, *owner).text, tag) == 0;
}

bool tpu_owner_is_anonymous(const char *cluster, const char *tag)
{
	struct tpu_owner owner;

	return tpu_owner_parse(cluster, tag, &owner) && !owner.job_id;
}
