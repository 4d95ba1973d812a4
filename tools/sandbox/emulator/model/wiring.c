#include "tools/sandbox/emulator/model/wiring.h"

#include <stdio.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/model/world.h"

const char *wiring_state_name(enum wiring_state state)
{
	static const char *const names[] = {
		[WIRING_UNTOUCHED] = "INACTIVE",
		[WIRING_INACTIVE] = "INACTIVE",
		[WIRING_INCOMPLETE] = "INCOMPLETE",
		[WIRING_ACTIVATING] = "ACTIVATING",
		[WIRING_ACTIVE] = "ACTIVE",
		[WIRING_ACTIVE_DEGRADED] = "ACTIVE_DEGRADED",
		[WIRING_DEACTIVATING] = "DEACTIVATING",
		[WIRING_FAILED] = "FAILED",
	};

	return names[state];
}

bool wiring_holds_chips(const struct wiring *wiring)
{
	return wiring->state >= WIRING_ACTIVATING;
}

bool wiring_is_usable(const struct wiring *wiring)
{
	return wiring->state == WIRING_ACTIVE || wiring->state == WIRING_ACTIVE_DEGRADED;
}

void wiring_enter(struct wiring *wiring, enum wiring_state state)
{
	if (wiring->state == state)
		return;
	wiring->state = state;
	journal_event("state", OBJECT({ "owner", text(wiring->owner) },
				      { "topology", text(wiring->topology) },
				      { "state", text(wiring_state_name(state)) }));
}

void wiring_fail(struct wiring *wiring, const struct host *culprit)
{
	wiring->error_code = culprit->condition->fault_code;
	wiring->error_time = clock_now();
	snprintf(wiring->error_message, sizeof(wiring->error_message), "Instance '%s' %s",
		 culprit->instance, culprit->condition->fault);
	wiring_enter(wiring, WIRING_FAILED);
}
