/*
 * Whether a file is out of ordinary users' reach. The admins are root, SlurmUser and the owner of
 * slurm.conf's directory, who could as well rewrite slurm.conf; for the same reason the directories
 * above that one are not judged. A group counts as an admin if it is root's, or an admin's own
 * with no other member. A process also trusts its own user, until it says otherwise.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* For slurmctld, which must not wait for a name service: no name is looked up from then on. */
void tpu_trust_as_slurmctld(const char *slurm_conf_path);

/* From then on files are judged as the cluster would, whoever runs this process. */
void tpu_trust_as_cluster(void);

/*
 * TPU_BAD_INPUT if anyone but an admin can change the file, or a directory or link on the way to
 * it. TPU_NOT_FOUND or TPU_IO if it cannot be reached.
 */
enum tpu_status tpu_trust_file(const char *path, struct tpu_error *err);

/* The same, and also if anyone but an admin can read it. */
enum tpu_status tpu_trust_secret(const char *path, struct tpu_error *err);

/* TPU_BAD_INPUT if tpu_trust_file says so of any script that the pattern names. It may be NULL. */
enum tpu_status tpu_trust_scripts(const char *pattern, struct tpu_error *err);
