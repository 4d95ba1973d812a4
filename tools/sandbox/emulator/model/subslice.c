#include "tools/sandbox/emulator/model/subslice.h"

#include <stdio.h>
#include <string.h>

#include "tools/sandbox/emulator/model/health.h"
#include "tools/sandbox/emulator/model/superslice.h"

static bool overlap(const struct partition *a, const struct partition *b)
{
	return a->hosts < b->hosts + b->n_hosts && b->hosts < a->hosts + a->n_hosts;
}

bool partition_is_free(const struct partition *partition, struct refusal *refusal)
{
	const struct cube *cube = partition->cube;

	if (cube->multi_mig)
		return refuse(refusal, REFUSED_IN_USE,
			      "Instance group '%s' is attached to multi-MIG '%s'", cube->name,
			      cube->multi_mig->wiring.owner);
	for (int i = 0; i < PARTITIONS_PER_CUBE; i++) {
		const struct partition *other = &cube->partitions[i];

		if (wiring_holds_chips(&other->wiring) && overlap(partition, other))
			return refuse(refusal, REFUSED_IN_USE,
				      "Instance group '%s' has an active sub slice %s (%s) with "
				      "external id '%s'",
				      cube->name, other->wiring.topology,
				      wiring_state_name(other->wiring.state), other->wiring.owner);
	}
	return true;
}

static void finish_activating(void *subject)
{
	struct partition *partition = subject;
	const struct host *culprit = partition_culprit(partition, false);

	if (culprit)
		wiring_fail(&partition->wiring, culprit);
	else
		wiring_enter(&partition->wiring, WIRING_ACTIVE);
}

bool subslice_activate(struct partition *partition, const char *owner, struct refusal *refusal)
{
	struct wiring *wiring = &partition->wiring;

	if ((wiring->state == WIRING_ACTIVATING || wiring_is_usable(wiring)) &&
	    strcmp(wiring->owner, owner) == 0)
		return true;
	if (!partition_is_free(partition, refusal) || !partition_is_complete(partition, refusal))
		return false;
	snprintf(wiring->owner, sizeof(wiring->owner), "%s", owner);
	wiring_enter(wiring, WIRING_ACTIVATING);
	timer_start(&wiring->timer, partition->cube->pod->world->form_seconds, finish_activating,
		    partition);
	return true;
}

static void finish_deactivating(void *subject)
{
	struct wiring *wiring = subject;

	wiring_enter(wiring, WIRING_INACTIVE);
	wiring->owner[0] = '\0';
}

bool subslice_deactivate(struct partition *partition, const char *owner, struct refusal *refusal)
{
	struct wiring *wiring = &partition->wiring;

	if (!wiring_holds_chips(wiring))
		return true;
	if (strcmp(wiring->owner, owner) != 0)
		return refuse(refusal, REFUSED_NOT_READY,
			      "Accelerator topology '%s' has the external id '%s', not '%s'",
			      partition->id, wiring->owner, owner);
	if (wiring->state != WIRING_DEACTIVATING) {
		wiring_enter(wiring, WIRING_DEACTIVATING);
		timer_start(&wiring->timer, partition->cube->pod->world->deform_seconds,
			    finish_deactivating, wiring);
	}
	return true;
}
