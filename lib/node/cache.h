/* Each user's own compilation cache. Its entries are code, so nobody else may write them. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/*
 * setting is a path or a URL in which %u stands for the user; without one, /%u is added. For a
 * path, the directories from the user's on down are made and checked, so this must run as that
 * user. The caller frees *directory after TPU_OK.
 */
enum tpu_status tpu_cache_directory(const char *setting, const char *user, char **directory,
				    struct tpu_error *err);
