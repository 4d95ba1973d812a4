/*
 * What a job leaves under a name that the next job uses too. Root works here among users' files, so
 * it follows none of their links and removes none of their data.
 */
#pragma once

#include "lib/base/error.h"

/* Closes a directory or plain file to all but its owner, and renames it to PATH.XXXXXX. */
enum tpu_status tpu_leftover_move_aside(const char *path, struct tpu_error *err);

/*
 * Leaves nothing in libtpu's log directory that another user can read. One that a job made is moved
 * aside. One of root's, or behind root's link, is the site's: it stays, and its entries are closed.
 * If only root could write to it, it is opened like /tmp.
 */
enum tpu_status tpu_leftover_hide_logs(const char *path, struct tpu_error *err);
