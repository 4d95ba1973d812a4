/* Takes the watcher's word on why jobs wait, and on the cubes to clear for those that starve. */
#pragma once

#include "lib/model/record/notes.h"

/* Needs the job write lock. A note on a job that is no longer pending is dropped. */
void tpu_note_take(const struct tpu_note *note);
