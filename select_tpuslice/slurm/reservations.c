#include "select_tpuslice/slurm/reservations.h"

#include "src/slurmctld/state_save.h"

#define SAYS_HOW                                                                                   \
	(RESERVE_FLAG_STATIC | RESERVE_FLAG_SPEC_NODES | RESERVE_FLAG_PART_NODES |                 \
	 RESERVE_FLAG_MAINT | RESERVE_FLAG_REPLACE | RESERVE_FLAG_REPLACE_DOWN)

static int pin(void *item, void *nodes)
{
	slurmctld_resv_t *reservation = item;

	if (reservation->flags & SAYS_HOW || reservation->node_cnt < 2 ||
	    !reservation->node_bitmap || !bit_super_set(reservation->node_bitmap, nodes))
		return 0;
	info("tpuslice: reservation %s keeps its hosts, since others would not complete its slices",
	     reservation->name);
	reservation->flags |= RESERVE_FLAG_STATIC;
	last_resv_update = time(NULL);
	schedule_resv_save();
	return 0;
}

void tpu_slurm_pin_reservations(bitstr_t *nodes)
{
	if (resv_list)
		list_for_each(resv_list, pin, nodes);
}
