/* Which cubes to survey next, when the request rate does not allow all of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One per cube. { 0 } is due at once. */
struct tpu_turn {
	bool running;           /* it shows the state of a running job's slice */
	bool leads_super_slice; /* whose state costs a second request */
	bool urgent;            /* until its next turn */
	uint32_t failures;
	int64_t asked_ms; /* each 0 for never */
	int64_t answered_ms;
	int64_t stirred_ms;
};

struct tpu_pace {
	int64_t probe_ms;  /* between the turns of a running cube */
	int64_t survey_ms; /* and of any other */
	uint32_t requests; /* for one round */
};

/*
 * Writes the indices of the due cubes that pace.requests pay for to chosen, which has room for all
 * cubes, and returns their number. Running and urgent cubes come first, but leave a quarter of the
 * requests to the rest. Each kind gets at least one turn, and the cube asked longest ago is first.
 */
size_t tpu_survey_choose(const struct tpu_turn *turns, uint32_t n_cubes, struct tpu_pace pace,
			 int64_t now_ms, uint32_t *chosen);

/* A cube that does not answer is asked less and less often, down to once in survey_ms. */
void tpu_turn_take(struct tpu_turn *turn, bool answered, int64_t now_ms);

/* Something has happened in the cube: ask at once, and often for a while. */
void tpu_turn_stir(struct tpu_turn *turn, int64_t now_ms);
/* The fabric has hinted at a change: ask ahead of all others, once. */
void tpu_turn_put_first(struct tpu_turn *turn);
