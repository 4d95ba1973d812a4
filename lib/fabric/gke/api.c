#include "lib/fabric/gke/api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/fabric/backend.h"

#define PAGE_ITEMS 256
#define WATCH_GRACE_MS 20000 /* a watch that outlasts its time by this much has lost its server */

enum tpu_status tpu_gke_api_open(struct tpu_gke_api *api, const struct tpu_config *config,
				 struct tpu_error *err)
{
	if (!config->gke_endpoint || !config->gke_service_account)
		return tpu_fail(err, TPU_BAD_INPUT,
				"Fabric=gke needs GkeEndpoint= and GkeServiceAccount=");
	api->endpoint = config->gke_endpoint;
	api->token_file = tpu_format("%s/token", config->gke_service_account);
	api->ca_file = tpu_format("%s/ca.crt", config->gke_service_account);
	return tpu_http_create(&(struct tpu_http_options){ .token.file = api->token_file,
							   .ca_file = api->ca_file,
							   .proxy = config->fabric_proxy },
			       &api->http, err);
}

void tpu_gke_api_close(struct tpu_gke_api *api)
{
	tpu_http_destroy(api->http);
	free(api->token_file);
	free(api->ca_file);
}

struct tpu_gke_selector tpu_gke_select_name(const char *name)
{
	struct tpu_gke_selector selector;

	snprintf(selector.text, sizeof(selector.text), "metadata.name=%s", name);
	return selector;
}

const char *tpu_gke_metadata(const struct json_object *object, const char *key)
{
	return tpu_json_string(tpu_json_member(object, "metadata", json_type_object), key, "");
}

struct json_object *tpu_gke_ready_condition(const struct json_object *object)
{
	struct json_object *conditions = tpu_json_member(
		tpu_json_member(object, "status", json_type_object), "conditions", json_type_array);

	for (size_t i = 0; i < tpu_json_length(conditions); i++) {
		struct json_object *condition = json_object_array_get_idx(conditions, i);

		if (strcmp(tpu_json_string(condition, "type", ""), "Ready") == 0)
			return condition;
	}
	return NULL;
}

static void add_argument(struct tpu_text *url, const char *key, const char *value)
{
	char *escaped;

	if (!value || !*value)
		return;
	escaped = tpu_http_escape(value);
	tpu_text_printf(url, "&%s=%s", key, escaped);
	free(escaped);
}

static void add_selectors(struct tpu_text *url, const struct tpu_gke_query *query)
{
	add_argument(url, "labelSelector", query->label_selector);
	add_argument(url, "fieldSelector", query->field_selector);
}

static char *page_url(const struct tpu_gke_api *api, const struct tpu_gke_query *query,
		      const char *continuation)
{
	struct tpu_text url = { 0 };

	tpu_text_printf(&url, "%s%s?limit=%d", api->endpoint, query->collection, PAGE_ITEMS);
	add_selectors(&url, query);
	add_argument(&url, "continue", continuation);
	return tpu_text_take(&url);
}

/* What is not in a list is taken to be gone, so a reply must really be a list. */
static enum tpu_status visit_page(struct tpu_gke_query *query, const struct json_object *page,
				  bool *wanted, struct tpu_error *err)
{
	struct json_object *items = tpu_json_member(page, "items", json_type_array);
	const char *version = tpu_gke_metadata(page, "resourceVersion");

	if (!items || !*version || !tpu_copy(query->version, sizeof(query->version), version))
		return tpu_fail(err, TPU_UNAVAILABLE, "GET %s: the reply is not a Kubernetes list",
				query->collection);
	for (size_t i = 0; i < tpu_json_length(items) && *wanted; i++)
		*wanted = query->visit(json_object_array_get_idx(items, i), false, query->context);
	return TPU_OK;
}

enum tpu_status tpu_gke_list(const struct tpu_gke_api *api, struct tpu_gke_query *query,
			     int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_http_call call = { .method = "GET",
				      .max_bytes = TPU_HTTP_LIST_BYTES,
				      .background = query->background };
	const char *continuation = "";
	enum tpu_status status;
	bool wanted = true;

	do {
		free(call.url);
		call.url = page_url(api, query, continuation);
		status = tpu_http_run(api->http, &call, 1, deadline_ms, err);
		if (status == TPU_OK)
			status = visit_page(query, call.reply, &wanted, err);
		continuation = tpu_gke_metadata(call.reply, "continue");
	} while (status == TPU_OK && wanted && *continuation);
	tpu_http_call_clear(&call);
	if (status == TPU_NOT_FOUND)
		return tpu_fail(err, TPU_UNAVAILABLE,
				"%s; is the cluster's slice controller enabled?", err->text);
	return status;
}

struct watch {
	struct tpu_gke_query *query;
	struct tpu_error error;
};

static bool take_event(struct json_object *event, void *context)
{
	struct watch *watch = context;
	struct tpu_gke_query *query = watch->query;
	struct json_object *object = tpu_json_member(event, "object", json_type_object);
	const char *version = tpu_gke_metadata(object, "resourceVersion");
	const char *type = tpu_json_string(event, "type", "ERROR");

	if (strcmp(type, "ERROR") == 0 || !*version ||
	    !tpu_copy(query->version, sizeof(query->version), version)) {
		tpu_error_set(&watch->error, TPU_IO, "the watch of %s broke off: %s",
			      query->collection, tpu_json_string(object, "message", "a bad event"));
		return false;
	}
	return strcmp(type, "BOOKMARK") == 0 ||
	       query->visit(object, strcmp(type, "DELETED") == 0, query->context);
}

enum tpu_status tpu_gke_watch(const struct tpu_gke_api *api, struct tpu_gke_query *query,
			      unsigned seconds, int64_t deadline_ms, struct tpu_error *err)
{
	struct watch watch = { .query = query };
	struct tpu_text url = { 0 };
	enum tpu_status status;

	tpu_text_printf(&url, "%s%s?watch=true&allowWatchBookmarks=true&timeoutSeconds=%u",
			api->endpoint, query->collection, seconds);
	add_selectors(&url, query);
	add_argument(&url, "resourceVersion", query->version);
	status = tpu_http_stream(api->http, url.data, take_event, &watch,
				 MIN(deadline_ms, tpu_now_ms() + 1000LL * seconds + WATCH_GRACE_MS),
				 err);
	tpu_text_clear(&url);
	return status == TPU_OK ? tpu_pass_error(&watch.error, err) : status;
}
