/* The event log's lines and files. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/reconcile/event_files.h"
#include "tests/unit/suite.h"

#define DAY_S 86400L

static void append(const char *directory, time_t when, uint32_t job)
{
	char *path = tpu_format("%s/" TPU_EVENT_LOG, directory);
	char *line = tpu_event_format(
		&(struct tpu_event){ when, .actor = "test", .detail = "x", .job = job });
	int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	ck_assert(tpu_event_files_append(directory, fd, line));
	futimens(fd, (struct timespec[]){ { .tv_sec = when }, { .tv_sec = when } });
	close(fd);
	free(line);
	free(path);
}

/* The jobs of the events, as the digits of a number. */
static uint32_t read_on(struct tpu_event_reader *reader)
{
	struct tpu_event event;
	uint32_t jobs = 0;

	while (tpu_event_reader_next(reader, &event))
		jobs = jobs * 10 + event.job;
	return jobs;
}

START_TEST(a_user_s_text_cannot_add_a_field_or_a_line)
{
	struct tpu_event event = { 1800000000,       TPU_EVENT_END, "watch",
				   .detail = "a\nb", .job = 7,      .name = "x\taccount=other",
				   .end = 5 };
	char *line = tpu_event_format(&event);

	ck_assert_str_eq(line, "2027-01-15T08:00:00Z watch: job 7: "
			       "a?b\tv=1\tkind=end\tname=x?account=other\tend=5\n");
	*strchr(line, '\n') = '\0';
	ck_assert(tpu_event_parse(line, &event));
	ck_assert(event.time == 1800000000 && event.kind == TPU_EVENT_END && event.job == 7);
	ck_assert(!event.account && event.end == 5);
	free(line);
}
END_TEST

START_TEST(old_files_go_and_a_reader_keeps_its_place)
{
	char directory[] = "/tmp/tpuslice-events-XXXXXX";
	struct tpu_event_reader follower, reader;
	time_t now = time(NULL);
	char *path;

	ck_assert_ptr_nonnull(mkdtemp(directory));
	ck_assert_int_eq(tpu_event_reader_open(&follower, directory, 0, NULL), TPU_OK);
	append(directory, now - 90 * DAY_S, 1);
	ck_assert_uint_eq(read_on(&follower), 1);
	for (uint32_t job = 2; job <= 4; job++) {
		tpu_event_files_prune(directory, 100 * DAY_S);
		append(directory, now - (110 - 20 * job) * DAY_S, job);
	}
	ck_assert_uint_eq(read_on(&follower), 234);
	ck_assert_uint_eq(follower.n_files, 4);

	tpu_event_files_prune(directory, 60 * DAY_S);
	ck_assert_int_eq(tpu_event_reader_open(&reader, directory, 0, NULL), TPU_OK);
	ck_assert_uint_eq(read_on(&reader), 34);
	tpu_event_reader_close(&reader);
	tpu_event_reader_close(&follower);
	tpu_event_files_prune(directory, DAY_S);
	path = tpu_format("%s/" TPU_EVENT_LOG, directory);
	ck_assert_int_ne(access(path, F_OK), 0);
	ck_assert_int_eq(rmdir(directory), 0);
	free(path);
}
END_TEST

START_TEST(text_is_cut_between_characters_and_steers_nothing)
{
	char cut[] = "学習\xe5\xad";
	char steering[] = "a\xe2\x80\xa8z";
	char copy[8];

	tpu_make_printable(cut);
	ck_assert_str_eq(cut, "学習");
	tpu_make_printable(steering);
	ck_assert_str_eq(steering, "a???z");
	ck_assert(!tpu_copy(copy, sizeof(copy), "学習学習"));
	ck_assert_str_eq(copy, "学習");
}
END_TEST

TEST_SUITE("events", a_user_s_text_cannot_add_a_field_or_a_line,
	   old_files_go_and_a_reader_keeps_its_place,
	   text_is_cut_between_characters_and_steers_nothing)
