/* The tables. No word of a user reaches nft unless it is an address or a number. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/client/job.h"
#include "lib/fabric/program.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/node/fence/fence.h"

#define NFT "/usr/sbin/nft"
#define NFT_TIMEOUT_MS 10000
#define NFT_MAX_BYTES (16 << 20)
#define TABLE "table inet tpuslice_" /* and JOB_TAG */
#define MAX_PORTS 1024
#define OPENING "tcp dport @ports tcp flags & (syn | ack) == syn"

/* A stranger is dropped, not reset: a slice that has just joined gets in when TCP tries again. */
static const char layout[] =
	"{ set ports { type inet_service; }; set owners { type uid; }\n"
	"set hosts4 { type ipv4_addr; }; set hosts6 { type ipv6_addr; }\n"
	"set peers4 { type ipv4_addr; }; set peers6 { type ipv6_addr; }\n"
	"chain input { type filter hook input priority 0; iif != lo " OPENING " jump admit; }\n"
	"chain admit { ip saddr @hosts4 accept; ip6 saddr @hosts6 accept\n"
	"ip saddr @peers4 accept; ip6 saddr @peers6 accept; drop; }\n"
	"chain output { type filter hook output priority 0\n"
	"oif lo " OPENING " meta skuid != @owners reject with tcp reset; }\n}\n";

/* A script for nft, as it grows. */
struct script {
	struct tpu_text text;
	char *table;
	uint32_t n_ports;
};

static enum tpu_status run_nft(const char *input, char **output, struct tpu_error *err)
{
	const struct tpu_program_call call = { .name = NFT,
					       .argv = (const char *[]){ NFT, "-f", "-", NULL },
					       .input = input,
					       .max_output_bytes = NFT_MAX_BYTES,
					       .quote_errors = true };
	char *answer = NULL;
	enum tpu_status status =
		tpu_program_call(&call, tpu_now_ms() + NFT_TIMEOUT_MS, &answer, err);

	if (output)
		*output = answer;
	else
		free(answer);
	return status;
}

static bool is_taken(uint16_t port)
{
	struct sockaddr_in place = { .sin_family = AF_INET, .sin_port = htons(port) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool taken;

	if (fd < 0)
		return true;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	taken = bind(fd, (struct sockaddr *)&place, sizeof(place)) != 0;
	close(fd);
	return taken;
}

/* Only ports that the user could bind now, so a fence shuts nobody out of another's service. */
static enum tpu_status add_ports(struct script *script, char *word, bool required,
				 struct tpu_error *err)
{
	char *dash = strchr(word, '-');
	uint64_t first;
	uint64_t last;

	if (dash)
		*dash = '\0';
	if (!tpu_parse_number(word, UINT16_MAX, &first) || first < IPPORT_RESERVED ||
	    !tpu_parse_number(dash ? dash + 1 : word, UINT16_MAX, &last) || last < first ||
	    (script->n_ports += last - first + 1) > MAX_PORTS)
		return tpu_fail(err, TPU_BAD_INPUT,
				"name up to %d ports from %d to %d, as in 8000,9000-9007",
				MAX_PORTS, IPPORT_RESERVED, UINT16_MAX);
	for (uint32_t port = first; script->table && port <= last; port++) {
		if (!is_taken(port))
			tpu_text_printf(&script->text, "add element %s ports { %u }\n",
					script->table, port);
		else if (required)
			return tpu_fail(err, TPU_CONFLICT, "port %u is in use", port);
	}
	return TPU_OK;
}

/* With no set for addresses, every word is a port that must be fenced. */
static enum tpu_status add_words(struct script *script, const char *words, const char *set,
				 struct tpu_error *err)
{
	char *copy = tpu_strdup(words ? words : "");
	enum tpu_status status = TPU_OK;

	for (char *rest = copy; rest && !status;) {
		char *word = strsep(&rest, ",");
		bool is_v6 = strchr(word, ':');
		struct in6_addr address;

		if (set && inet_pton(is_v6 ? AF_INET6 : AF_INET, word, &address) == 1)
			tpu_text_printf(&script->text, "add element %s %s%d { %s }\n",
					script->table, set, is_v6 ? 6 : 4, word);
		else if (*word)
			status = add_ports(script, word, !set, err);
	}
	free(copy);
	return status;
}

enum tpu_status tpu_fence_check_ports(const char *ports, struct tpu_error *err)
{
	return add_words(&(struct script){ 0 }, ports, NULL, err);
}

enum tpu_status tpu_fence_set(const struct tpu_fence *fence, struct tpu_error *err)
{
	char *table = tpu_format("inet tpuslice_%u_%u", fence->job_id, fence->tag);
	struct script script = { .table = table };
	enum tpu_status status;
	char *text;

	/* Flushing a table drops its rules, and keeps what is in its sets. */
	tpu_text_printf(&script.text, "add table %s\nflush table %s\ntable %s %s", table, table,
			table, layout);
	tpu_text_printf(&script.text, "add element %s owners { 0, %u }\n", table, fence->owner);
	if (fence->peers)
		tpu_text_printf(&script.text, "flush set %s peers4\nflush set %s peers6\n", table,
				table);
	status = add_words(&script, fence->ports, NULL, err);
	script.n_ports = 0;
	if (!status)
		status = add_words(&script, fence->words, "hosts", err);
	if (!status)
		status = add_words(&script, fence->peers, "peers", err);
	text = tpu_text_take(&script.text);
	if (!status)
		status = run_nft(text, NULL, err);
	free(text);
	free(table);
	return status;
}

/* While slurmctld does not answer, a fence stays. */
static bool has_left(uint32_t job_id, const char *host)
{
	struct tpu_names names = { 0 };
	struct tpu_job job;
	enum tpu_status status = tpu_job_load(job_id, &job, NULL);
	bool is_here = false;

	if (status)
		return status == TPU_NOT_FOUND;
	if (job.completing)
		is_here = true;
	else if (tpu_job_holds_hosts(&job))
		is_here = tpu_hostlist_expand(job.hosts, job.n_hosts, &names, NULL) != TPU_OK;
	for (size_t i = 0; i < names.count; i++)
		is_here |= strcmp(names.items[i], host) == 0;
	tpu_names_clear(&names);
	tpu_job_clear(&job);
	return !is_here;
}

enum tpu_status tpu_fences_sweep(const char *host, uint32_t ended_job, struct tpu_error *err)
{
	struct tpu_text script = { 0 };
	char *tables = NULL;
	enum tpu_status status = run_nft("list tables inet\n", &tables, err);

	for (char *rest = tables; rest;) {
		const char *line = strsep(&rest, "\n");
		uint32_t job_id =
			tpu_starts_with(line, TABLE) ? strtoul(line + strlen(TABLE), NULL, 10) : 0;

		/* Adding it first makes it no error that another sweep was quicker. */
		if (job_id && (job_id == ended_job || has_left(job_id, host)))
			tpu_text_printf(&script, "add %s\ndelete %s\n", line, line);
	}
	if (script.length)
		status = run_nft(script.data, NULL, err);
	tpu_text_clear(&script);
	free(tables);
	return status;
}
