#include "lib/policy/explain/bookings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/array.h"
#include "lib/policy/placement/largest.h"

void tpu_bookings_add(struct tpu_bookings *bookings, struct tpu_booking booking,
		      const uint16_t *hosts, uint32_t n_cubes)
{
	uint32_t n_booked = 0;

	for (uint32_t cube = 0; cube < n_cubes; cube++)
		n_booked += hosts[cube] != 0;
	if (!n_booked)
		return;
	booking.cubes = tpu_alloc(n_booked, sizeof(*booking.cubes));
	booking.n_cubes = 0;
	for (uint32_t cube = 0; cube < n_cubes; cube++)
		if (hosts[cube])
			booking.cubes[booking.n_cubes++] =
				(struct tpu_booked_cube){ cube, hosts[cube] };
	tpu_array_reserve(&bookings->items, &bookings->capacity, bookings->count + 1);
	bookings->items[bookings->count++] = booking;
}

void tpu_bookings_clear(struct tpu_bookings *bookings)
{
	for (size_t i = 0; i < bookings->count; i++)
		free(bookings->items[i].cubes);
	free(bookings->items);
	*bookings = (struct tpu_bookings){ 0 };
}

bool tpu_booking_binds(const struct tpu_calendar *calendar, const struct tpu_booking *booking,
		       time_t start, time_t duration_s)
{
	const char *own = calendar->own_reservation;

	if (booking->until <= start || booking->from > start + duration_s)
		return false;
	return !(own && *own && booking->reservation && strcmp(booking->reservation, own) == 0);
}

void tpu_calendar_withhold(const struct tpu_calendar *calendar, time_t start, time_t duration_s,
			   uint16_t *hosts)
{
	for (size_t i = 0; i < calendar->count; i++) {
		const struct tpu_booking *booking = &calendar->bookings[i];

		if (!tpu_booking_binds(calendar, booking, start, duration_s))
			continue;
		for (uint32_t k = 0; k < booking->n_cubes; k++)
			hosts[booking->cubes[k].cube] &= ~booking->cubes[k].hosts;
	}
}

/* The next time at which a booking ends, or a run that starts then would reach one more. */
static time_t next_change(const struct tpu_calendar *calendar, time_t start, time_t duration_s)
{
	time_t next = TPU_FOREVER;

	for (size_t i = 0; i < calendar->count; i++) {
		const struct tpu_booking *booking = &calendar->bookings[i];

		if (booking->from - duration_s > start)
			next = MIN(next, booking->from - duration_s);
		else if (booking->until > start)
			next = MIN(next, booking->until);
	}
	return next;
}

enum tpu_status tpu_place_around(struct tpu_board *board, const struct tpu_calendar *calendar,
				 const struct tpu_query *query, const struct tpu_shape *shapes,
				 uint32_t n_shapes, struct tpu_placement *placement)
{
	uint32_t n_cubes = board->inventory->n_cubes;
	time_t last = query->not_after ? query->not_after : TPU_FOREVER - 1;
	struct tpu_query trial = *query;
	enum tpu_status status = tpu_place_largest(board, &trial, shapes, n_shapes, placement);
	uint16_t *hosts;

	if (status != TPU_OK || !calendar->count)
		return status;
	status = TPU_NOT_NOW;
	trial.allowed = hosts = tpu_alloc(n_cubes, sizeof(*hosts));
	for (time_t start = placement->start; status == TPU_NOT_NOW && start <= last;
	     start = trial.not_after + 1) {
		memcpy(hosts, query->allowed, n_cubes * sizeof(*hosts));
		tpu_calendar_withhold(calendar, start, query->duration_s, hosts);
		trial.not_before = start;
		trial.not_after = MIN(last, next_change(calendar, start, query->duration_s) - 1);
		status = tpu_place_largest(board, &trial, shapes, n_shapes, placement);
	}
	free(hosts);
	return status;
}
