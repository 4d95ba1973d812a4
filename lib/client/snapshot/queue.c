#include "lib/client/snapshot/queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/array.h"
#include "lib/policy/placement/grant.h"

/* To read a piece of advice, and type it. */
#define READING_S 30

const char *const tpu_gate_names[TPU_GATE_KINDS] = {
	[TPU_GATE_NONE] = "hosts",
	[TPU_GATE_HELD] = "hold",
	[TPU_GATE_DEPENDENCY] = "dependency",
	[TPU_GATE_BEGIN_TIME] = "begin_time",
	[TPU_GATE_CLEANING] = "cleaning",
	[TPU_GATE_ARRAY_LIMIT] = "array_limit",
	[TPU_GATE_RESERVATION] = "reservation",
	[TPU_GATE_SLURM] = "slurm",
};

static bool is_at_array_limit(const struct tpu_jobs *jobs, const struct tpu_job *task)
{
	uint32_t n_running = 0;

	for (size_t i = 0; task->array.limit && i < jobs->count; i++)
		n_running += jobs->items[i].array.job_id == task->array.job_id &&
			     tpu_job_holds_hosts(&jobs->items[i]);
	return task->array.limit && n_running >= task->array.limit;
}

/* Slurm's own reason can be a minute old, so it is believed only where nothing else tells. */
enum tpu_gate tpu_queue_gate(const struct tpu_queue *queue, const struct tpu_job *job)
{
	const struct tpu_reservation *own =
		tpu_reservations_find(&queue->reservations, job->reservation);
	time_t now = queue->snapshot->now;

	if (!job->priority)
		return TPU_GATE_HELD;
	/* Slurm flags every job as dependent until it has looked, and clears this text once it is
	 * met. */
	if (*job->dependency)
		return TPU_GATE_DEPENDENCY;
	if (job->completing)
		return TPU_GATE_CLEANING;
	if (job->eligible_time > now)
		return TPU_GATE_BEGIN_TIME;
	if (is_at_array_limit(&queue->snapshot->jobs, job))
		return TPU_GATE_ARRAY_LIMIT;
	if (own && !own->is_flexible && own->start > now)
		return TPU_GATE_RESERVATION;
	return job->wait == TPU_WAIT_HOSTS ? TPU_GATE_NONE : TPU_GATE_SLURM;
}

/* As sort_job_queue2 in slurmctld. */
static int compare_places(const void *left, const void *right)
{
	const struct tpu_queued *a = left;
	const struct tpu_queued *b = right;

	return TPU_ORDER(b->standing.tier, a->standing.tier)
		?: TPU_ORDER(b->standing.priority, a->standing.priority)
		?: TPU_ORDER(a->job->submit_time, b->job->submit_time)
		?: TPU_ORDER(a->job->array.job_id ?: a->job->id, b->job->array.job_id ?: b->job->id)
		?: TPU_ORDER(a->job->array.task, b->job->array.task);
}

static void book_reservations(struct tpu_queue *queue)
{
	const struct tpu_snapshot *snapshot = queue->snapshot;
	uint32_t n_cubes = snapshot->config->inventory.n_cubes;
	uint16_t *unexplained = tpu_alloc(n_cubes, sizeof(*unexplained));

	for (uint32_t id = 0; id < n_cubes * TPU_CUBE_HOSTS; id++)
		if (snapshot->hosts[id].node && snapshot->hosts[id].node->reserved)
			tpu_hosts_add(unexplained, id);
	for (size_t i = 0; i < queue->reservations.count; i++) {
		const struct tpu_reservation *known = &queue->reservations.items[i];

		tpu_bookings_add(
			&queue->bookings,
			(struct tpu_booking){ 0, known->name, known->start, .until = known->end },
			known->hosts, n_cubes);
		for (uint32_t cube = 0; known->start <= snapshot->now && cube < n_cubes; cube++)
			unexplained[cube] &= ~known->hosts[cube];
	}
	if (snapshot->controller.hides_reservations)
		tpu_bookings_add(&queue->bookings,
				 (struct tpu_booking){ .reservation = "", .until = TPU_FOREVER },
				 unexplained, n_cubes);
	free(unexplained);
}

enum tpu_status tpu_queue_load(const struct tpu_snapshot *snapshot, size_t max_planned,
			       struct tpu_queue *queue, struct tpu_error *err)
{
	enum tpu_status status;

	*queue = (struct tpu_queue){
		.snapshot = snapshot,
		.waiting = tpu_alloc(snapshot->jobs.count, sizeof(*queue->waiting)),
		.max_planned = MIN(max_planned, snapshot->controller.backfill.max_jobs),
	};
	status = tpu_reservations_load(&snapshot->config->inventory, &queue->reservations, err);
	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];

		if (job->state == TPU_JOB_PENDING &&
		    (job->has_record ||
		     (snapshot->config->allow_plain_jobs && *job->planned_hosts)) &&
		    tpu_queue_gate(queue, job) == TPU_GATE_NONE)
			queue->waiting[queue->n_waiting++] =
				(struct tpu_queued){ job, tpu_snapshot_standing(snapshot, job) };
	}
	qsort(queue->waiting, queue->n_waiting, sizeof(*queue->waiting), compare_places);
	book_reservations(queue);
	return status;
}

void tpu_queue_rewind(struct tpu_queue *queue)
{
	tpu_bookings_clear(&queue->bookings);
	book_reservations(queue);
	queue->n_planned = queue->n_hosts_starting = 0;
}

void tpu_queue_clear(struct tpu_queue *queue)
{
	tpu_bookings_clear(&queue->bookings);
	tpu_reservations_clear(&queue->reservations);
	free(queue->waiting);
	*queue = (struct tpu_queue){ 0 };
}

static struct tpu_calendar calendar_of(const struct tpu_queue *queue, const struct tpu_job *job)
{
	return (struct tpu_calendar){ queue->bookings.items, queue->bookings.count,
				      job->reservation };
}

static struct tpu_job_query ask(const struct tpu_queue *queue, const struct tpu_job *job)
{
	const struct tpu_reservation *own =
		tpu_reservations_find(&queue->reservations, job->reservation);
	struct tpu_job_query asked = tpu_snapshot_query(queue->snapshot, job);

	if (job->least_minutes)
		asked.query.duration_s = (time_t)job->least_minutes * 60;
	asked.is_complete &= !job->het_leader && (own || !job->has_reservation);
	for (uint32_t cube = 0;
	     own && !own->is_flexible && cube < queue->snapshot->config->inventory.n_cubes; cube++)
		asked.masks[cube] &= own->hosts[cube];
	return asked;
}

/* Backfill rounds both ends down. */
static void book(struct tpu_queue *queue, const struct tpu_job *job, time_t start,
		 time_t duration_s, const uint16_t *hosts)
{
	time_t resolution_s = queue->snapshot->controller.backfill.resolution_s;
	struct tpu_booking booking = { job->id, .from = start, .until = start + duration_s };

	if (start > queue->snapshot->now) {
		booking.from -= booking.from % resolution_s;
		booking.until -= booking.until % resolution_s;
	}
	tpu_bookings_add(&queue->bookings, booking, hosts,
			 queue->snapshot->config->inventory.n_cubes);
}

/* Of hosts that are as good as each other, Slurm has said which it means to take. */
static bool find_hosts(struct tpu_queue *queue, const struct tpu_job *job, struct tpu_query query,
		       const uint16_t *published, struct tpu_placement *placement)
{
	struct tpu_board *board = queue->snapshot->board;
	struct tpu_calendar calendar = calendar_of(queue, job);
	struct tpu_shapes shapes = tpu_record_shapes(&job->record);
	struct tpu_query narrowed = query;

	if (tpu_place_around(board, &calendar, &query, shapes.at, shapes.count, placement) !=
	    TPU_OK)
		return false;
	if (!*job->planned_hosts || placement->start == query.now)
		return true;
	narrowed.allowed = published;
	narrowed.not_before = narrowed.not_after = query.not_before = query.not_after =
		placement->start;
	return tpu_place_around(board, &calendar, &narrowed, shapes.at, shapes.count, placement) ==
		       TPU_OK ||
	       tpu_place_around(board, &calendar, &query, shapes.at, shapes.count, placement) ==
		       TPU_OK;
}

/* published has the hosts of Slurm's own plan, and hosts is scratch space. */
static void plan_slices(struct tpu_queue *queue, const struct tpu_job *job, uint16_t *published,
			uint16_t *hosts)
{
	const struct tpu_snapshot *snapshot = queue->snapshot;
	const struct tpu_backfill *backfill = &snapshot->controller.backfill;
	uint32_t n_cubes = snapshot->config->inventory.n_cubes;
	struct tpu_job_query asked = ask(queue, job);
	struct tpu_placement placement;
	uint32_t n_later = 0;

	for (uint32_t cube = 0; cube < n_cubes; cube++) {
		asked.masks[cube] &= snapshot->board->cubes[cube].working;
		published[cube] &= asked.masks[cube];
	}
	asked.query.not_after = snapshot->now + (backfill->is_on ? backfill->window_s : 0);
	for (uint32_t task = 0; task < job->array.n_tasks && n_later < backfill->max_array_tasks;
	     task++) {
		if (!find_hosts(queue, job, asked.query, published, &placement)) {
			/* Without backfill, nothing passes a job that waits. */
			if (!backfill->is_on)
				book(queue, job, snapshot->now, TPU_FOREVER - snapshot->now,
				     asked.masks);
			break;
		}
		memset(hosts, 0, n_cubes * sizeof(*hosts));
		for (size_t i = 0; i < (size_t)placement.n_slices * placement.hosts_per_slice; i++)
			tpu_hosts_add(hosts, placement.hosts[i]);
		if (placement.start == snapshot->now)
			queue->n_hosts_starting += placement.n_slices * placement.hosts_per_slice;
		else
			n_later++;
		book(queue, job, placement.start, asked.query.duration_s, hosts);
	}
	free(asked.masks);
}

void tpu_queue_plan(struct tpu_queue *queue, size_t n_jobs)
{
	const struct tpu_inventory *inventory = &queue->snapshot->config->inventory;
	uint16_t *published = tpu_alloc(2 * (size_t)inventory->n_cubes, sizeof(*published));

	for (; queue->n_planned < MIN(n_jobs, queue->max_planned); queue->n_planned++) {
		const struct tpu_job *job = queue->waiting[queue->n_planned].job;

		memset(published, 0, inventory->n_cubes * sizeof(*published));
		if (*job->planned_hosts)
			tpu_hosts_add_list(inventory, job->planned_hosts, published, NULL);
		if (job->has_record)
			plan_slices(queue, job, published, published + inventory->n_cubes);
		else
			book(queue, job, job->start_time,
			     job->time_limit_minutes ? (time_t)job->time_limit_minutes * 60
						     : INT32_MAX,
			     published);
	}
	free(published);
}

void tpu_queue_explain(struct tpu_queue *queue, size_t place, struct tpu_job_ids job_ids,
		       struct tpu_explanation *explanation)
{
	const struct tpu_controller *controller = &queue->snapshot->controller;
	const struct tpu_job *job = queue->waiting[place].job;
	struct tpu_job_query asked = ask(queue, job);

	tpu_queue_plan(queue, place);
	tpu_explain(queue->snapshot->board, &asked.query,
		    &(struct tpu_circumstances){
			    .job_ids = job_ids,
			    .calendar = calendar_of(queue, job),
			    .hides_reservations = controller->hides_reservations,
			    .is_incomplete = !asked.is_complete || place >= queue->max_planned,
			    .least_minutes = job->least_minutes,
			    .margin_s = READING_S + controller->backfill.interval_s,
		    },
		    explanation);
	free(asked.masks);
}
