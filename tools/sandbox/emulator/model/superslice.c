#include "tools/sandbox/emulator/model/superslice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/model/health.h"
#include "tools/sandbox/emulator/model/subslice.h"

int superslice_count_cubes(const char *topology, bool *flat)
{
	static const char *const flat_shapes[] = { "8x8", "8x16", "16x16" };
	long n_cubes = 1;
	long previous = 4;

	*flat = true;
	for (int i = 0; i < 3; i++)
		if (strcmp(topology, flat_shapes[i]) == 0)
			return 1 << i;
	*flat = false;
	for (int axis = 0; axis < 3; axis++) {
		char *end;
		long chips = strtol(topology, &end, 10);

		if (*topology < '1' || *topology > '9' || *end != (axis < 2 ? 'x' : '\0') ||
		    chips < previous || chips % 4 || chips / 4 > MAX_CUBES / n_cubes)
			return 0;
		n_cubes *= chips / 4;
		previous = chips;
		topology = end + 1;
	}
	return (int)n_cubes;
}

struct policy *policy_add(struct world *world, const char *name, const char *topology)
{
	struct policy *policy = allocate(1, sizeof(*policy));

	snprintf(policy->name, sizeof(policy->name), "%s", name);
	snprintf(policy->topology, sizeof(policy->topology), "%s", topology);
	policy->n_cubes = superslice_count_cubes(topology, &policy->flat);
	policy->created = clock_now();
	lh_table_insert(world->policies, policy->name, policy);
	return policy;
}

void policy_provision(struct world *world, const char *cube_topology)
{
	char name[NAME_SIZE];
	struct policy *policy;

	snprintf(name, sizeof(name), "provision-only-%s", cube_topology);
	policy = lookup(world->policies, name);
	if (!policy)
		policy = policy_add(world, name, cube_topology);
	policy->provision_only = true;
	policy->n_users++;
}

void policy_remove(struct world *world, struct policy *unused_policy)
{
	lh_table_delete(world->policies, unused_policy->name);
	free(unused_policy);
}

struct multi_mig *multi_mig_add(struct world *world, const char *name, struct policy *policy)
{
	struct multi_mig *multi_mig = allocate(1, sizeof(*multi_mig));

	snprintf(multi_mig->wiring.owner, sizeof(multi_mig->wiring.owner), "%s", name);
	multi_mig->wiring.topology = policy->topology;
	multi_mig->created = clock_now();
	multi_mig->world = world;
	multi_mig->policy = policy;
	policy->n_users++;
	wiring_enter(&multi_mig->wiring, WIRING_INCOMPLETE);
	lh_table_insert(world->multi_migs, multi_mig->wiring.owner, multi_mig);
	return multi_mig;
}

void multi_mig_remove(struct multi_mig *empty_multi_mig)
{
	wiring_enter(&empty_multi_mig->wiring, WIRING_INACTIVE);
	empty_multi_mig->policy->n_users--;
	lh_table_delete(empty_multi_mig->world->multi_migs, empty_multi_mig->wiring.owner);
	free(empty_multi_mig);
}

static void judge_members(void *subject)
{
	struct multi_mig *multi_mig = subject;
	bool formed = wiring_is_usable(&multi_mig->wiring);
	bool degraded = false;

	for (int i = 0; i < multi_mig->n_members; i++) {
		const struct cube *cube = multi_mig->members[i];
		const struct host *culprit = partition_culprit(cube->partitions, formed);

		if (culprit) {
			wiring_fail(&multi_mig->wiring, culprit);
			return;
		}
		degraded |= cube->degraded;
	}
	wiring_enter(&multi_mig->wiring, degraded ? WIRING_ACTIVE_DEGRADED : WIRING_ACTIVE);
}

void multi_mig_review(struct multi_mig *multi_mig)
{
	if (wiring_is_usable(&multi_mig->wiring))
		judge_members(multi_mig);
}

/* Optical switches join any cubes of a pod. A flat pod has none, so it joins only neighbours. */
static bool can_join(const struct cube *cube, const struct cube *member, int n_cubes)
{
	const struct pod *pod = cube->pod;

	return pod == member->pod &&
	       (!pod->generation->flat ||
		(cube - pod->cubes) / n_cubes == (member - pod->cubes) / n_cubes);
}

static bool fits(const struct multi_mig *multi_mig, const struct cube *cube,
		 struct refusal *refusal)
{
	const struct policy *policy = multi_mig->policy;

	if (policy->flat != cube->pod->generation->flat)
		return refuse(refusal, REFUSED_INVALID, "Topology %s is not supported on %s",
			      policy->topology, cube->pod->generation->machine_type);
	if (multi_mig->n_members == policy->n_cubes)
		return refuse(refusal, REFUSED_INVALID,
			      "Multi-MIG '%s' has all %d members that topology %s takes",
			      multi_mig->wiring.owner, policy->n_cubes, policy->topology);
	if (multi_mig->n_members && !can_join(cube, multi_mig->members[0], policy->n_cubes))
		return refuse(refusal, REFUSED_INVALID,
			      "Instance groups '%s' and '%s' cannot be joined in topology %s",
			      cube->name, multi_mig->members[0]->name, policy->topology);
	return true;
}

bool multi_mig_attach(struct multi_mig *multi_mig, struct cube *cube, struct refusal *refusal)
{
	if (cube->multi_mig == multi_mig)
		return true;
	if (!fits(multi_mig, cube, refusal)) {
		journal_violation("illegal attach: %s", refusal->message);
		return false;
	}
	if (!partition_is_free(cube->partitions, refusal) ||
	    !partition_is_complete(cube->partitions, refusal))
		return false;
	cube->multi_mig = multi_mig;
	multi_mig->members[multi_mig->n_members++] = cube;
	if (multi_mig->n_members == multi_mig->policy->n_cubes) {
		wiring_enter(&multi_mig->wiring, WIRING_ACTIVATING);
		timer_start(&multi_mig->wiring.timer, multi_mig->world->form_seconds, judge_members,
			    multi_mig);
	}
	return true;
}

static void leave(void *subject)
{
	struct cube *cube = subject;
	struct multi_mig *multi_mig = cube->multi_mig;
	int kept = 0;

	for (int i = 0; i < multi_mig->n_members; i++)
		if (multi_mig->members[i] != cube)
			multi_mig->members[kept++] = multi_mig->members[i];
	multi_mig->n_members = kept;
	multi_mig->pivot = NULL;
	cube->multi_mig = NULL;
	cube->is_leaving = false;
	wiring_enter(&multi_mig->wiring, WIRING_INCOMPLETE);
}

bool multi_mig_detach(struct cube *cube, struct refusal *refusal)
{
	struct multi_mig *multi_mig = cube->multi_mig;

	if (!multi_mig || multi_mig->pivot == cube || cube->is_leaving)
		return true;
	if (multi_mig->pivot) {
		journal_violation("%s was detached from %s before the pivot %s had left",
				  cube->name, multi_mig->wiring.owner, multi_mig->pivot->name);
		return refuse(refusal, REFUSED_NOT_READY, "Multi-MIG '%s' is being deactivated",
			      multi_mig->wiring.owner);
	}
	if (multi_mig->wiring.state == WIRING_FAILED && multi_mig->world->deform_seconds > 0) {
		cube->is_leaving = true;
		timer_start(&cube->leaving, multi_mig->world->deform_seconds, leave, cube);
		return true;
	}
	if (multi_mig->wiring.state == WIRING_INCOMPLETE ||
	    multi_mig->wiring.state == WIRING_FAILED) {
		leave(cube);
		return true;
	}
	multi_mig->pivot = cube;
	wiring_enter(&multi_mig->wiring, WIRING_DEACTIVATING);
	timer_start(&multi_mig->wiring.timer, multi_mig->world->deform_seconds, leave, cube);
	return true;
}
