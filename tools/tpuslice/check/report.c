#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/check/check.h"

#define MAX_HOSTS_TEXT 400

void tpu_check_report(struct tpu_check *check, enum tpu_verdict verdict, const char *format, ...)
{
	static const char *const names[TPU_VERDICTS] = { "ok", "skipped", "warning", "error" };
	struct json_object *finding;
	char message[2 * TPU_ERROR_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	tpu_make_printable(message);
	check->n_found[verdict]++;
	check->n_of_subject++;
	if (!check->findings) {
		printf("%-8s %-14s %s\n", names[verdict], check->subject, message);
		fflush(stdout);
		return;
	}
	finding = tpu_json_push_object(check->findings);
	tpu_json_set_string(finding, "subject", check->subject);
	tpu_json_set_string(finding, "verdict", names[verdict]);
	tpu_json_set_string(finding, "message", message);
}

void tpu_check_report_advice(struct tpu_check *check, const struct tpu_site_advice *advice)
{
	for (size_t i = 0; i < advice->count; i++)
		tpu_check_report(check,
				 advice->items[i].breaks ? TPU_VERDICT_ERROR : TPU_VERDICT_WARNING,
				 "%s", advice->items[i].text);
}

void tpu_check_add_host(struct tpu_check *check, struct tpu_check_hosts *hosts, const char *name)
{
	if (!hosts->names)
		hosts->names =
			tpu_alloc(check->config->inventory.n_named_hosts, sizeof(*hosts->names));
	hosts->names[hosts->count++] = name;
}

void tpu_check_report_hosts(struct tpu_check *check, enum tpu_verdict verdict,
			    struct tpu_check_hosts *hosts, const char *problem)
{
	char *hostlist = hosts->count ? tpu_hostlist_compress(hosts->names, hosts->count) : NULL;
	char shown[MAX_HOSTS_TEXT];

	if (hostlist) {
		if (tpu_copy(shown, sizeof(shown), hostlist))
			tpu_check_report(check, verdict, "%s: %s", shown, problem);
		else
			tpu_check_report(check, verdict, "%s... (%zu hosts): %s", shown,
					 hosts->count, problem);
	}
	free(hostlist);
	free(hosts->names);
	*hosts = (struct tpu_check_hosts){ 0 };
}
