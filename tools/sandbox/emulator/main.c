/* tpuslice-emulator: TPU pods behind Google's slicing API, on loopback. See docs/emulator.md. */
#include <err.h>
#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/server.h"

enum {
	EXIT_USAGE = 2,
	MAX_FILE_BYTES = 16 << 20,
	MAX_SECONDS = 86400,
};

static const char usage[] =
	"usage: tpuslice-emulator --world FILE --token-file FILE --port-file FILE [--port N]\n"
	"                         [--form-seconds S] [--deform-seconds S] [--record FILE]\n"
	"       tpuslice-emulator --help | --version\n\n"
	"example:\n"
	"  tpuslice-emulator --world world.json --token-file token --port-file port\n";

struct files {
	const char *world;
	const char *token;
	const char *port;
	const char *record;
};

static double number_up_to(double max, const char *option)
{
	char *end;
	double number = strtod(optarg, &end);

	if (end == optarg || *end || !(number >= 0 && number <= max))
		errx(EXIT_USAGE, "%s takes a number from 0 to %.0f, not '%s'", option, max, optarg);
	return number;
}

static void parse_arguments(int argc, char **argv, struct files *files, struct server *server)
{
	static const struct option options[] = {
		{ "world", required_argument, NULL, 'w' },
		{ "token-file", required_argument, NULL, 't' },
		{ "port-file", required_argument, NULL, 'P' },
		{ "port", required_argument, NULL, 'p' },
		{ "form-seconds", required_argument, NULL, 'f' },
		{ "deform-seconds", required_argument, NULL, 'd' },
		{ "record", required_argument, NULL, 'r' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (option == 'w')
			files->world = optarg;
		else if (option == 't')
			files->token = optarg;
		else if (option == 'P')
			files->port = optarg;
		else if (option == 'r')
			files->record = optarg;
		else if (option == 'p')
			server->port = (int)number_up_to(UINT16_MAX, "--port");
		else if (option == 'f')
			server->world->form_seconds = number_up_to(MAX_SECONDS, "--form-seconds");
		else if (option == 'd')
			server->world->deform_seconds =
				number_up_to(MAX_SECONDS, "--deform-seconds");
		else if (option == 'V') {
			puts("tpuslice-emulator " TPU_VERSION);
			exit(EXIT_SUCCESS);
		} else {
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
		}
	}
	if (optind < argc || !files->world || !files->token || !files->port) {
		fputs(usage, stderr);
		exit(EXIT_USAGE);
	}
}

static char *read_file(const char *path, size_t *length)
{
	struct tpu_error error;
	char *contents;

	if (tpu_file_read(path, MAX_FILE_BYTES, &contents, length, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	return contents;
}

static void load_world(struct world *world, const char *path)
{
	json_object *description;
	struct refusal refusal;
	struct tpu_error error;
	size_t length;
	char *contents = read_file(path, &length);

	if (tpu_json_parse(contents, length, &description, &error))
		errx(EXIT_FAILURE, "%s: %s", path, error.text);
	if (!world_load(world, description, &refusal))
		errx(EXIT_FAILURE, "%s: %s", path, refusal.message);
	json_object_put(description);
	free(contents);
}

/* It may be the world or the token, by a slip. */
static void check_port_file(const char *path)
{
	char *text;
	uint64_t port;
	enum tpu_status status = tpu_file_read(path, sizeof("65535\n"), &text, NULL, NULL);

	if (status != TPU_NOT_FOUND &&
	    (!text || (*text && !tpu_parse_number(tpu_trim(text), UINT16_MAX, &port))))
		errx(EXIT_FAILURE, "%s holds no port; remove it, or name another file", path);
	free(text);
}

static void announce_port(const char *path, int port)
{
	struct tpu_error error;
	char line[16];

	snprintf(line, sizeof(line), "%d\n", port);
	if (tpu_file_update(path, line, 0644, &error))
		errx(EXIT_FAILURE, "%s", error.text);
}

static void serve_until_signalled(struct server *server, const struct files *files)
{
	pthread_t clock_thread;
	sigset_t endings;
	int received;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &endings, NULL);
	if (pthread_create(&clock_thread, NULL, clock_run, NULL))
		errx(EXIT_FAILURE, "cannot start a thread");
	if (!server_start(server))
		err(EXIT_FAILURE, "cannot listen on 127.0.0.1:%d", server->port);
	announce_port(files->port, server->port);

	sigwait(&endings, &received);
	clock_stop();
	server_stop(server);
	pthread_join(clock_thread, NULL);
}

int main(int argc, char **argv)
{
	static struct world world = { .quota_seconds = 60 };
	struct server server = { .world = &world };
	struct files files = { 0 };
	char *token;

	parse_arguments(argc, argv, &files, &server);
	check_port_file(files.port);
	load_world(&world, files.world);
	token = read_file(files.token, NULL);
	server.token = tpu_trim(token);
	if (!*server.token)
		errx(EXIT_FAILURE, "%s holds no token", files.token);
	server.record = files.record ? fopen(files.record, "ae") : NULL;
	if (files.record && !server.record)
		err(EXIT_FAILURE, "cannot open %s", files.record);
	serve_until_signalled(&server, &files);
	free(token);
	return EXIT_SUCCESS;
}
