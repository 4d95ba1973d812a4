#include "lib/model/config/trust.h"

#include <endian.h>
#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/chain.h"
#include "lib/base/file.h"
#include "lib/model/config/slurm_conf.h"

#define MAX_ACL_ENTRIES 512

enum admin {
	ADMIN_SLURM_USER,
	ADMIN_DIRECTORY_OWNER,
	N_ADMINS,
};

/* Learnt only once a file is not plainly root's alone. */
static struct {
	bool known;
	bool in_slurmctld;
	bool distrusts_self;
	uid_t admins[N_ADMINS];   /* root for one that is unknown */
	char directory[PATH_MAX]; /* of slurm.conf, resolved; "" if unknown */
} site;

static void learn_directory(const char *slurm_conf_path)
{
	char *directory = tpu_path_beside(slurm_conf_path, ".");
	struct stat status;

	if (realpath(directory, site.directory) && stat(site.directory, &status) == 0)
		site.admins[ADMIN_DIRECTORY_OWNER] = status.st_uid;
	else
		site.directory[0] = '\0';
	free(directory);
}

static void learn_slurm_user(const char *slurm_conf_path)
{
	struct tpu_slurm_conf conf = { 0 };
	const struct passwd *user;
	struct tpu_error unwanted;
	const char *name;
	uint64_t id;

	tpu_slurm_conf_read(slurm_conf_path, &conf, &unwanted);
	name = tpu_slurm_conf_get(&conf, "SlurmUser", "root");
	if ((user = getpwnam(name)))
		site.admins[ADMIN_SLURM_USER] = user->pw_uid;
	else if (tpu_parse_number(name, UINT32_MAX, &id))
		site.admins[ADMIN_SLURM_USER] = id;
	tpu_slurm_conf_clear(&conf);
}

static void learn_site(void)
{
	char *slurm_conf_path = site.known ? NULL : tpu_slurm_conf_find();

	if (!slurm_conf_path)
		return;
	learn_directory(slurm_conf_path);
	learn_slurm_user(slurm_conf_path);
	site.known = true;
	free(slurm_conf_path);
}

void tpu_trust_as_slurmctld(const char *slurm_conf_path)
{
	site.known = site.in_slurmctld = true;
	learn_directory(slurm_conf_path);
}

void tpu_trust_as_cluster(void)
{
	site.distrusts_self = true;
}

static bool is_admin(uid_t uid)
{
	if (uid == 0 || (uid == geteuid() && !site.distrusts_self))
		return true;
	learn_site();
	return uid == site.admins[ADMIN_SLURM_USER] || uid == site.admins[ADMIN_DIRECTORY_OWNER];
}

static bool is_admin_name(const char *name)
{
	const struct passwd *user;

	learn_site();
	user = getpwnam(name);
	return user && is_admin(user->pw_uid);
}

/* A group does not list those whose primary group it is, so only one named as its user will do. */
static bool is_admin_group(gid_t gid)
{
	const struct group *group;

	if (gid == 0 || site.in_slurmctld)
		return gid == 0 || gid == getegid();
	group = getgrgid(gid);
	if (!group || !is_admin_name(group->gr_name))
		return false;
	for (char **member = group->gr_mem; *member; member++)
		if (!is_admin_name(*member))
			return false;
	return true;
}

/* With an ACL, the group's bits of the mode are the most that any of its entries grants. */
static bool group_bits_let_users(const char *path, gid_t gid, unsigned access)
{
	ssize_t size;

	struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[MAX_ACL_ENTRIES];
	} acl;
	size = getxattr(path, "system.posix_acl_access", &acl, sizeof(acl));
	if (size < (ssize_t)sizeof(acl.header))
		return (size < 0 && errno == ERANGE) || !is_admin_group(gid);
	for (size_t i = 0; i < (size - sizeof(acl.header)) / sizeof(*acl.entries); i++) {
		uint16_t tag = le16toh(acl.entries[i].e_tag);
		uint32_t id = le32toh(acl.entries[i].e_id);

		if ((le16toh(acl.entries[i].e_perm) & access) &&
		    ((tag == ACL_USER && !is_admin(id)) ||
		     (tag == ACL_GROUP && !is_admin_group(id)) ||
		     (tag == ACL_GROUP_OBJ && !is_admin_group(gid))))
			return true;
	}
	return false;
}

/* access is ACL_READ or ACL_WRITE, which are also the bits of a mode's last digit. */
static enum tpu_status judge_mode(const char *path, const struct stat *status, unsigned access,
				  struct tpu_error *err)
{
	const char *verb = access == ACL_READ ? "read" : "write";

	if (status->st_mode & access)
		return tpu_fail(err, TPU_BAD_INPUT, "any user can %s %s; run chmod go-%c on it",
				verb, path, *verb);
	if ((status->st_mode >> 3 & access) && group_bits_let_users(path, status->st_gid, access))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"ordinary users can %s %s, by its group or ACL; run chmod g-%c on it", verb,
			path, *verb);
	return TPU_OK;
}

static bool is_above_slurm_conf(const char *path)
{
	char resolved[PATH_MAX];
	size_t length;

	learn_site();
	if (!realpath(path, resolved) || !tpu_starts_with(site.directory, resolved))
		return false;
	length = strlen(resolved);
	return site.directory[length] && (length == 1 || site.directory[length] == '/');
}

/* Kubernetes mounts its volumes read-only, with mode 0777. */
static bool keeps_its_entries(const char *directory, const struct stat *status)
{
	struct statvfs volume;

	return (status->st_mode & S_ISVTX) ||
	       (statvfs(directory, &volume) == 0 && (volume.f_flag & ST_RDONLY));
}

static enum tpu_status unreachable(const char *path, struct tpu_error *err)
{
	return tpu_fail(err, errno == ENOENT ? TPU_NOT_FOUND : TPU_IO, "cannot read %s: %s", path,
			strerror(errno));
}

static enum tpu_status judge_way(char *path, struct tpu_error *err);

static enum tpu_status judge_target(const char *link, struct tpu_error *err)
{
	char text[PATH_MAX] = "";
	enum tpu_status verdict;
	char *target;

	if (readlink(link, text, sizeof(text) - 1) < 0)
		return unreachable(link, err);
	target = tpu_path_beside(link, text);
	verdict = judge_way(target, err);
	free(target);
	return verdict;
}

static enum tpu_status judge_entry(const char *path, struct tpu_error *err)
{
	enum tpu_status verdict;
	struct stat status;

	if (lstat(path, &status) != 0)
		return unreachable(path, err);
	if (!is_admin(status.st_uid))
		verdict = tpu_fail(err, TPU_BAD_INPUT,
				   "%s belongs to uid %u; give it to root or SlurmUser", path,
				   status.st_uid);
	else if (S_ISLNK(status.st_mode))
		return judge_target(path, err);
	else
		verdict = judge_mode(path, &status, ACL_WRITE, err);
	if (verdict != TPU_OK && S_ISDIR(status.st_mode) &&
	    ((is_admin(status.st_uid) && keeps_its_entries(path, &status)) ||
	     is_above_slurm_conf(path)))
		return TPU_OK;
	return verdict;
}

/* From the root down, so that no user can change what has been judged. path is absolute. */
static enum tpu_status judge_way(char *path, struct tpu_error *err)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		enum tpu_status verdict;

		*slash = '\0';
		verdict = judge_entry(path, err);
		*slash = '/';
		if (verdict != TPU_OK)
			return verdict;
	}
	return judge_entry(path, err);
}

enum tpu_status tpu_trust_file(const char *path, struct tpu_error *err)
{
	char current[PATH_MAX] = "";
	enum tpu_status verdict;
	char *absolute;

	/* The kernel also refuses a loop of links here. */
	if (access(path, F_OK) != 0 || (*path != '/' && !getcwd(current, sizeof(current))))
		return unreachable(path, err);
	absolute = tpu_format("%s%s%s", current, *current ? "/" : "", path);
	verdict = judge_way(absolute, err);
	free(absolute);
	return verdict;
}

enum tpu_status tpu_trust_secret(const char *path, struct tpu_error *err)
{
	enum tpu_status verdict = tpu_trust_file(path, err);
	struct stat status;

	if (verdict != TPU_OK)
		return verdict;
	return stat(path, &status) == 0 ? judge_mode(path, &status, ACL_READ, err)
					: unreachable(path, err);
}

enum tpu_status tpu_trust_scripts(const char *pattern, struct tpu_error *err)
{
	glob_t scripts = tpu_chain_list(pattern);
	bool is_refused = false;

	for (size_t i = 0; i < scripts.gl_pathc && !is_refused; i++)
		is_refused = tpu_trust_file(scripts.gl_pathv[i], err) == TPU_BAD_INPUT;
	globfree(&scripts);
	return is_refused ? TPU_BAD_INPUT : TPU_OK;
}
