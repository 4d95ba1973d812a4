#include "tools/sandbox/emulator/server.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/compute/api.h"
#include "tools/sandbox/emulator/control.h"
#include "tools/sandbox/emulator/http/lies.h"
#include "tools/sandbox/emulator/http/reply.h"

enum {
	MAX_BODY_BYTES = 64 << 10,
	MAX_CONNECTIONS = 4096,
	STACK_BYTES = 512 << 10,
};

struct upload {
	size_t length; /* goes on counting past the limit */
	char *text;
};

static void upload_append(struct upload *upload, const char *data, size_t length)
{
	if (!upload->text)
		upload->text = allocate(MAX_BODY_BYTES + 1, 1);
	if (upload->length + length <= MAX_BODY_BYTES)
		memcpy(upload->text + upload->length, data, length);
	upload->length += length;
}

static void upload_destroy(void *server, struct MHD_Connection *connection, void **state,
			   enum MHD_RequestTerminationCode cause)
{
	struct upload *upload = *state;

	(void)server;
	(void)connection;
	(void)cause;
	if (upload)
		free(upload->text);
	free(upload);
}

static enum MHD_Result add_argument(void *query, enum MHD_ValueKind kind, const char *key,
				    const char *value)
{
	(void)kind;
	json_object_object_add(query, key, json_object_new_string(value ? value : ""));
	return MHD_YES;
}

static bool admit(const struct server *server, struct MHD_Connection *connection,
		  const struct upload *upload, struct call *call)
{
	const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
							 MHD_HTTP_HEADER_AUTHORIZATION);
	const char *token = header ? after_prefix(header, "Bearer ") : NULL;

	if (!token || strcmp(token, server->token) != 0)
		return refuse(&call->refusal, REFUSED_UNAUTHENTICATED,
			      "Request had invalid authentication credentials");
	if (upload->length > MAX_BODY_BYTES)
		return refuse(&call->refusal, REFUSED_INVALID, "Request payload exceeds %d bytes",
			      MAX_BODY_BYTES);
	if (upload->length > 0 && !json_object_is_type(call->body, json_type_object))
		return refuse(&call->refusal, REFUSED_INVALID, "Invalid JSON payload received");
	return true;
}

static json_object *render_refusal(const struct refusal *refusal)
{
	json_object *detail =
		OBJECT({ "domain", text("global") }, { "reason", text(refusal->reason) },
		       { "message", text(refusal->message) });

	return OBJECT({ "error", OBJECT({ "code", nonzero(refusal->status) },
					{ "message", text(refusal->message) },
					{ "errors", array_of(detail) }) });
}

static void record(FILE *file, const struct call *call, int status, json_object *reply)
{
	json_object *line =
		OBJECT({ "method", text(call->method) }, { "path", text(call->path) },
		       { "query", json_object_get(call->query) },
		       { "request", json_object_get(call->body) }, { "status", nonzero(status) },
		       { "reply", json_object_get(reply) });

	fprintf(file, "%s\n", tpu_json_text(line));
	fflush(file);
	json_object_put(line);
}

/* The quota is not a rate: it refills whole, when the next period begins. */
static bool pay_for_read(struct call *call)
{
	static int64_t period, n_reads;
	const struct world *world = call->world;
	int64_t current = (int64_t)(clock_now() / MAX(world->quota_seconds, 0.001));

	if (world->read_quota == 0 ||
	    (strcmp(call->method, "GET") != 0 && !strstr(call->path, "/listManagedInstances")))
		return true;
	n_reads = current == period ? n_reads + 1 : 1;
	period = current;
	if ((double)n_reads <= world->read_quota)
		return true;
	journal_count_refused_read();
	return refuse(&call->refusal, REFUSED_OVER_QUOTA,
		      "Quota exceeded for quota metric 'Read requests'");
}

static json_object *call_compute(struct call *call, struct fault *fault)
{
	double arrival = clock_now() + call->world->latency_ms / 1e3;

	journal_count_request();
	while (clock_wait(arrival))
		continue;
	if (!pay_for_read(call))
		return NULL;
	*fault = fault_for_reply(call);
	if (fault->kind != FAULT_STATUS)
		return lie(compute_handle(call), fault);
	call->refusal = fault->refusal;
	return NULL;
}

static enum MHD_Result answer(struct server *server, struct MHD_Connection *connection,
			      const struct upload *upload, struct call *call)
{
	const char *control_path = after_prefix(call->path, "/emulator/");
	struct fault fault = { .kind = FAULT_NONE };
	json_object *reply = NULL;
	int status = MHD_HTTP_OK;
	char *body;

	call->query = json_object_new_object();
	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_argument, call->query);
	call->body_text = upload->text ? upload->text : "";
	if (upload->length > 0 && upload->length <= MAX_BODY_BYTES)
		tpu_json_parse(call->body_text, upload->length, &call->body, NULL);

	/* Reference counts are not atomic, and the journal and operations share these objects. */
	clock_lock();
	if (admit(server, connection, upload, call))
		reply = control_path ? control_handle(call, control_path)
				     : call_compute(call, &fault);
	if (!reply) {
		status = call->refusal.status;
		reply = render_refusal(&call->refusal);
	}
	if (server->record && !control_path)
		record(server->record, call, status, reply);
	body = strdup(tpu_json_text(reply));
	json_object_put(reply);
	json_object_put(call->body);
	json_object_put(call->query);
	clock_unlock();

	return reply_send(connection, status, body, &fault);
}

/* Called once for the headers, once for each piece of the body, and once more to answer. */
static enum MHD_Result receive(void *context, struct MHD_Connection *connection, const char *path,
			       const char *method, const char *version, const char *data,
			       size_t *n_bytes, void **state)
{
	struct server *server = context;
	struct call call = { .world = server->world, .method = method, .path = path };

	(void)version;
	if (!*state) {
		*state = allocate(1, sizeof(struct upload));
		return MHD_YES;
	}
	if (*n_bytes == 0)
		return answer(server, connection, *state, &call);
	upload_append(*state, data, *n_bytes);
	*n_bytes = 0;
	return MHD_YES;
}

bool server_start(struct server *server)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(server->port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_SOCK_ADDR, 0, &address },
		{ MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL },
		{ MHD_OPTION_LISTEN_BACKLOG_SIZE, MAX_CONNECTIONS, NULL },
		{ MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES, NULL },
		{ MHD_OPTION_END, 0, NULL },
	};

	server->daemon = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
		server->port, NULL, NULL, receive, server, MHD_OPTION_NOTIFY_COMPLETED,
		upload_destroy, NULL, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	if (!server->daemon)
		return false;
	server->port = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
	return true;
}

void server_stop(struct server *server)
{
	MHD_stop_daemon(server->daemon);
}
