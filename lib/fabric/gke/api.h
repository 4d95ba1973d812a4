/* The Kubernetes API server, reached as a service account: paged lists, and watches after them. */
#pragma once

#include "lib/fabric/http.h"
#include "lib/model/config/config.h"

#define TPU_GKE_SLICES "/apis/accelerator.gke.io/v1beta1/slices"
#define TPU_GKE_NODES "/api/v1/nodes"

struct tpu_gke_api {
	const char *endpoint;
	char *token_file;
	char *ca_file;
	struct tpu_http *http;
};

/* Borrows the object. Returning false ends a list or a watch early, with success. */
typedef bool tpu_gke_visitor(struct json_object *object, bool deleted, void *context);

struct tpu_gke_query {
	const char *collection;
	const char *label_selector; /* each may be NULL */
	const char *field_selector;
	tpu_gke_visitor *visit;
	void *context;
	bool background;  /* as for an HTTP call */
	char version[64]; /* set by a list, and advanced by a watch, which begins there */
};

struct tpu_gke_selector {
	char text[96];
};

struct tpu_gke_selector tpu_gke_select_name(const char *name);

/* The caller closes api, also after a failure. */
enum tpu_status tpu_gke_api_open(struct tpu_gke_api *api, const struct tpu_config *config,
				 struct tpu_error *err);
void tpu_gke_api_close(struct tpu_gke_api *api);

enum tpu_status tpu_gke_list(const struct tpu_gke_api *api, struct tpu_gke_query *query,
			     int64_t deadline_ms, struct tpu_error *err);

/* Visits the changes of the next `seconds` and all before them. After an error, list again. */
enum tpu_status tpu_gke_watch(const struct tpu_gke_api *api, struct tpu_gke_query *query,
			      unsigned seconds, int64_t deadline_ms, struct tpu_error *err);

/* A string of an object's metadata, borrowed; "" if absent. */
const char *tpu_gke_metadata(const struct json_object *object, const char *key);

/* The condition of the type Ready, borrowed, or NULL. */
struct json_object *tpu_gke_ready_condition(const struct json_object *object);
