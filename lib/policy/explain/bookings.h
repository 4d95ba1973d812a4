/*
 * Hosts that Slurm keeps from a job for a stretch of time: its reservations, and what backfill has
 * planned for the jobs ahead. The select plugin never sees these, since Slurm takes them off the
 * offer. Whoever explains a wait must do the same.
 */
#pragma once

#include "lib/policy/placement/place.h"

struct tpu_booking {
	uint32_t job_id;         /* 0 for a reservation */
	const char *reservation; /* borrowed; "" if it has no name that we know, NULL for a job */
	time_t from;
	time_t until;
	struct tpu_booked_cube {
		uint32_t cube;
		uint16_t hosts;
	} * cubes;
	uint32_t n_cubes;
};

/* Starts as { 0 }. Reservations come first. */
struct tpu_bookings {
	struct tpu_booking *items;
	size_t count;
	size_t capacity;
};

/* hosts is a mask for each cube. A booking of no host is left out. */
void tpu_bookings_add(struct tpu_bookings *bookings, struct tpu_booking booking,
		      const uint16_t *hosts, uint32_t n_cubes);
void tpu_bookings_clear(struct tpu_bookings *bookings);

/* The bookings as one job meets them. */
struct tpu_calendar {
	const struct tpu_booking *bookings;
	size_t count;
	const char *own_reservation; /* "" or NULL for none */
};

bool tpu_booking_binds(const struct tpu_calendar *calendar, const struct tpu_booking *booking,
		       time_t start, time_t duration_s);

/* Takes out of hosts all that is booked at any time of a run. */
void tpu_calendar_withhold(const struct tpu_calendar *calendar, time_t start, time_t duration_s,
			   uint16_t *hosts);

/*
 * As tpu_place_largest, on hosts that are not booked, and by backfill's own steps. query->allowed
 * must be given.
 */
enum tpu_status tpu_place_around(struct tpu_board *board, const struct tpu_calendar *calendar,
				 const struct tpu_query *query, const struct tpu_shape *shapes,
				 uint32_t n_shapes, struct tpu_placement *placement);
