#include "tests/unit/memory_file.h"
#include "tests/unit/suite.h"
#include "tools/tpuslice/simulate/trace/faults.h"
#include "tools/tpuslice/simulate/trace/jobs.h"

#define HEADER "job_id,submission_time,duration,num_gpu\n"
#define SWF_TAIL " -1 -1 -1 -1 -1 -1 -1\n"
#define FAULTS "node_id,event_time,event_type\n"

static const char *file_of(const char *text)
{
	return memory_file(text, strlen(text));
}

START_TEST(every_spelling_of_a_job_trace_gives_the_same_jobs)
{
	static const char *const texts[] = {
		HEADER "a,10,1200.5,8\nb,5,60,1\n",
		"\xef\xbb\xbf"
		"NUM_GPU;Duration;Submission Time\r\n8;1200,5;10\r\n;;\r\n1;60;5\r\n",
		"Jobs of March\n\nduration\tnum_gpu\tsubmission_time\t\n60\t1\t5\n1200.5\t8.0\t1e1",
		HEADER "\"a, \"\"b\"\"\", \"10\" ,1200.5,8\r# a note\r" HEADER
		       "b,5,60,1\rTotal,15,1,9",
		HEADER "a,10,1200.5,8\nb,5,60,1\nnever ran,7,0,1\n",
		"; SWF\n1 5 0 60 1 -1 -1 4 -1 -1 1" SWF_TAIL
		"2 10 0 1201 -1 -1 -1 8 -1 -1 0" SWF_TAIL "2 10 0 600 8 -1 -1 8 -1 -1 2" SWF_TAIL
		"3 11 0 -1 -1 -1 -1 8 -1 -1 5" SWF_TAIL,
	};

	for (size_t i = 0; i < TPU_COUNT(texts); i++) {
		struct tpu_job_trace trace = { 0 };
		struct tpu_error err = { 0 };

		tpu_job_trace_read(&trace, file_of(texts[i]), &err);
		ck_assert_msg(!err.code && trace.n_jobs == 2, "text %zu: %s", i, err.text);
		ck_assert(trace.jobs[0].submit_time == 5 && trace.jobs[0].run_s == 60 &&
			  trace.jobs[0].size == 1 && !trace.jobs[0].limit_s);
		ck_assert(trace.jobs[1].submit_time == 10 && trace.jobs[1].run_s == 1201 &&
			  trace.jobs[1].size == 8);
		ck_assert_uint_eq(trace.n_skipped, i >= 4);
		tpu_job_trace_clear(&trace);
	}
}
END_TEST

START_TEST(files_are_merged_and_keep_their_time_limits)
{
	struct tpu_job_trace trace = { 0 };
	struct tpu_error err;

	tpu_job_trace_read(&trace, file_of("1 9 0 60 1 -1 -1 1 90 -1 1" SWF_TAIL), &err);
	tpu_job_trace_read(&trace, file_of("hosts,submit_time,run_time,time_limit\n1,3,9,70\n"),
			   &err);
	ck_assert_uint_eq(trace.n_jobs, 2);
	ck_assert(trace.jobs[0].limit_s == 70 && trace.jobs[1].limit_s == 90);
	tpu_job_trace_clear(&trace);
}
END_TEST

START_TEST(a_broken_job_trace_is_refused_with_its_line_and_cause)
{
	static const char *const cases[][2] = {
		{ "", "the file is empty" },
		{ HEADER, "no job with a run time" },
		{ "a,1,2,3\n", "no line names the columns submission_time, duration, num_gpu" },
		{ "\nsubmission_time,num_gpu\n1,2\n",
		  "line 2: the header lacks the column duration" },
		{ "submission_time,duration,num_gpu,hosts\n",
		  "line 1: two columns could be num_gpu" },
		{ HEADER "a,1,2,3\nb,1,,3\n", "line 3: no value for duration" },
		{ HEADER "a,1,2:30,3\n", "line 2: duration '2:30' is not a plain number" },
		{ HEADER "a,1,nan,3\n", "line 2: duration 'nan' is not a plain number" },
		{ HEADER "a,1,-2,3\n", "line 2: duration '-2' is not between 0 and" },
		{ HEADER "a,1,2,0.5\n", "line 2: the size 0.5 is not a whole number" },
		{ HEADER "a,1,2,400,3\n", "line 2: 5 values under 4 columns" },
		{ HEADER "a,1,\"2,400\",3\n", "line 2: duration '2,400' is ambiguous" },
		{ "submission_time;duration;num_gpu\n1;2.400;3\n",
		  "line 2: duration '2.400' is amb" },
		{ HEADER "\"a\nb\",1,2,3\n", "line 2: a quote is not closed" },
		{ ";\n1 5 0 60 1\n", "line 2: 5 fields, but the Standard Workload Format has 18" },
		{ "1 -1 0 60 1 -1 -1 4 -1 -1 1" SWF_TAIL,
		  "line 1: submission_time -1 is not between" },
		{ "\x1f\x8b\x08\x01\x01\x01\x01\x01\x02\x03\x4b",
		  "the gzip data is damaged or cut short" },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_job_trace trace = { 0 };
		struct tpu_error err = { 0 };

		ck_assert_int_eq(tpu_job_trace_read(&trace, file_of(cases[i][0]), &err),
				 TPU_BAD_INPUT);
		assert_contains(err.text, cases[i][1]);
		tpu_job_trace_clear(&trace);
	}
}
END_TEST

START_TEST(events_become_outages_that_do_not_overlap)
{
	const time_t hour = TPU_DAY_S / 24;
	const struct tpu_outage expected[] = {
		{ 6 * hour, 36 * hour },  /* a: two faults at once */
		{ 42 * hour, 42 * hour }, /* a: a fault of no length */
		{ 0, 12 * hour },         /* b: down when the trace began */
		{ 24 * hour, 48 * hour }, /* b: down when it ended */
	};
	struct tpu_fault_trace trace;
	struct tpu_error err;
	const char *path = file_of(FAULTS "a,101.75,fault_end\nb,100.5,fault_end\n"
					  "a,100.25,fault_start\na,100.5,FAULT START\n"
					  "a,101,fault_end\na,101.5,fault_end\n"
					  "b,101,fault_start\na,101.75,fault_start\n");

	ck_assert_int_eq(tpu_fault_trace_read(&trace, path, &err), TPU_OK);
	ck_assert(trace.n_nodes == 2 && trace.first_outage[1] == 2 && trace.first_outage[2] == 4);
	ck_assert_int_eq(trace.span_s, 48 * hour);
	ck_assert(memcmp(trace.outages, expected, sizeof(expected)) == 0);
	tpu_fault_trace_clear(&trace);
}
END_TEST

START_TEST(a_broken_fault_trace_is_refused_with_its_place_and_cause)
{
	static const char *const cases[][2] = {
		{ "[]", "no events" },
		{ "{}", "not a list of events" },
		{ "[\n{},\n]", "line 3" },
		{ "[{\"node_id\":\"a\",\"event_time\":1}]", "event 1: no value for event_type" },
		{ "[7]", "event 1: no value for node_id" },
		{ FAULTS "a,1,down\n", "line 2: event_type 'down' is neither" },
		{ FAULTS "a,1700000000,fault_end\n", "it counts days" },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_fault_trace trace;
		struct tpu_error err = { 0 };

		ck_assert_int_eq(tpu_fault_trace_read(&trace, file_of(cases[i][0]), &err),
				 TPU_BAD_INPUT);
		assert_contains(err.text, cases[i][1]);
	}
}
END_TEST

TEST_SUITE("traces", every_spelling_of_a_job_trace_gives_the_same_jobs,
	   files_are_merged_and_keep_their_time_limits,
	   a_broken_job_trace_is_refused_with_its_line_and_cause,
	   events_become_outages_that_do_not_overlap,
	   a_broken_fault_trace_is_refused_with_its_place_and_cause)
