/* Owner tags: the name under which a slice is formed, and by which this cluster knows its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An RFC 1035 name of at most 49 characters, the limit of a GKE Slice. */
struct tpu_owner_tag {
	char text[50];
};

struct tpu_owner {
	uint32_t job_id;
	uint32_t restart_count;
	uint32_t slice_index;
};

/* Version 1: "ts1-CLUSTER-jJOB-rRESTART-sSLICE"; CLUSTER is the name's start and its hash. */
struct tpu_owner_tag tpu_owner_format(const char *cluster, struct tpu_owner owner);

/* For PrivateData=jobs: the tag of job 0, with random numbers. False if there are none to be had.
 */
bool tpu_owner_format_anonymous(const char *cluster, struct tpu_owner_tag *tag);

/* Whether it is one of this cluster's tags, and of that kind. */
bool tpu_owner_is_anonymous(const char *cluster, const char *tag);

/* False for a foreign tag: another cluster's, a hand-made one, or one of an unknown version. */
bool tpu_owner_parse(const char *cluster, const char *tag, struct tpu_owner *owner);
