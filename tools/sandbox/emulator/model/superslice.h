/* Slices of whole cubes: a workload policy gives the shape, a multi-MIG gathers the cubes. */
#pragma once

#include "tools/sandbox/emulator/model/world.h"

enum {
	MAX_CUBES = 144,
	DESCRIPTION_SIZE = 2049,
};

struct policy {
	char name[NAME_SIZE];
	char description[DESCRIPTION_SIZE];
	char topology[16];
	double created;
	int n_cubes;
	bool flat;
	bool provision_only; /* the administrator's, which the cubes themselves use */
	int n_users;
};

struct multi_mig {
	struct wiring wiring; /* its owner is the multi-MIG's name */
	char description[DESCRIPTION_SIZE];
	double created;
	struct world *world;
	struct policy *policy;
	struct cube *members[MAX_CUBES];
	int n_members;
	struct cube *pivot; /* leaves when deactivation ends */
};

/* How many cubes a topology takes; zero if it is no legal super-slice. */
int superslice_count_cubes(const char *topology, bool *flat);

/* The world owns what is added. The caller has checked that the name is legal and unused. */
struct policy *policy_add(struct world *world, const char *name, const char *topology);
void policy_provision(struct world *world, const char *cube_topology);
void policy_remove(struct world *world, struct policy *unused_policy);
struct multi_mig *multi_mig_add(struct world *world, const char *name, struct policy *policy);
void multi_mig_remove(struct multi_mig *empty_multi_mig);

/* The last member starts the forming, and the first to leave starts the deforming. */
bool multi_mig_attach(struct multi_mig *multi_mig, struct cube *cube, struct refusal *refusal);
bool multi_mig_detach(struct cube *cube, struct refusal *refusal);
/* Brings a formed multi-MIG's state in line with its members' health. */
void multi_mig_review(struct multi_mig *multi_mig);
