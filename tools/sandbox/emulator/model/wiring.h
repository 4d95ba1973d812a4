/* The state of one slice's interconnect, be it a partition's or a multi-MIG's. */
#pragma once

#include "tools/sandbox/emulator/base/clock.h"

enum {
	NAME_SIZE = 64
};

struct host;

enum wiring_state {
	WIRING_UNTOUCHED,
	WIRING_INACTIVE,
	WIRING_INCOMPLETE,
	WIRING_ACTIVATING,
	WIRING_ACTIVE,
	WIRING_ACTIVE_DEGRADED,
	WIRING_DEACTIVATING,
	WIRING_FAILED,
};

struct wiring {
	enum wiring_state state;
	const char *topology;
	char owner[NAME_SIZE];
	/* Set while the state is WIRING_FAILED. */
	const char *error_code;
	char error_message[160];
	double error_time;
	struct timer timer;
};

const char *wiring_state_name(enum wiring_state state);
/* Whether chips are taken: from the start of forming to the end of deforming. */
bool wiring_holds_chips(const struct wiring *wiring);
bool wiring_is_usable(const struct wiring *wiring);
void wiring_enter(struct wiring *wiring, enum wiring_state state);
void wiring_fail(struct wiring *wiring, const struct host *culprit);
