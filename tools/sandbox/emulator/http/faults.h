/* Misbehaviour on demand: rules that spoil the requests which they match, oldest rule first. */
#pragma once

#include "tools/sandbox/emulator/http/call.h"

enum fault_kind {
	FAULT_NONE,
	/* These act on any reply. */
	FAULT_STATUS,
	FAULT_LOST_REPLY,
	FAULT_GARBLED,
	FAULT_TRUNCATED,
	FAULT_OVERSIZED,
	FAULT_ENDLESS,
	FAULT_EMPTY,
	FAULT_PARTIAL,
	FAULT_SWOLLEN,
	/* These act on a new operation. */
	FAULT_OPERATION_ERROR,
	FAULT_HOLD,
};

struct fault {
	enum fault_kind kind;
	struct refusal refusal; /* for FAULT_STATUS and FAULT_OPERATION_ERROR */
	int retry_after_seconds;
	int n_bytes; /* of a FAULT_SWOLLEN */
};

bool faults_add(json_object *rule, struct refusal *refusal);
void faults_clear(void);
/* Each uses up one count of the first matching rule. The kind is FAULT_NONE if there is none. */
struct fault fault_for_reply(const struct call *call);
struct fault fault_for_operation(const struct call *call);
