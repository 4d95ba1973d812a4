#include "lib/node/plugin.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"

#define MAX_BYTES (256 << 20)

struct image {
	const char *bytes;
	size_t size;
};

static char *search_path(const struct tpu_slurm_conf *conf)
{
	const char *written = tpu_slurm_conf_get(conf, "PluginDir", NULL);
	char *library = written ? NULL : tpu_slurm_library_directory();
	/* Slurm's default, then Debian's. */
	char *directories = library ? tpu_format("%sslurm:%sslurm-wlm", library, library) : NULL;

	free(library);
	return written ? tpu_strdup(written) : directories;
}

enum tpu_status tpu_plugin_find(const struct tpu_slurm_conf *conf, const char *name, char **path,
				struct tpu_error *err)
{
	char *directories = *name == '/' ? tpu_strdup("") : search_path(conf);
	enum tpu_status status = TPU_NOT_FOUND;

	*path = NULL;
	if (!directories)
		return tpu_fail(err, TPU_IO,
				"cannot tell where Slurm's plugins are; set PluginDir");
	for (char *rest = directories; rest && status == TPU_NOT_FOUND;) {
		*path = tpu_format("%s%s%s", strsep(&rest, ":"), *name == '/' ? "" : "/", name);
		if (access(*path, F_OK) == 0) {
			status = TPU_OK;
		} else {
			free(*path);
			*path = NULL;
		}
	}
	free(directories);
	if (status == TPU_NOT_FOUND)
		return tpu_fail(err, status, "%s is not %s", name,
				*name == '/' ? "there" : "in Slurm's PluginDir");
	return status;
}

static bool read_at(struct image image, uint64_t offset, void *target, size_t size)
{
	if (offset > image.size || size > image.size - offset)
		return false;
	memcpy(target, image.bytes + offset, size);
	return true;
}

static bool read_section(struct image image, size_t index, ElfW(Shdr) * section)
{
	ElfW(Ehdr) header;

	return read_at(image, 0, &header, sizeof(header)) &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && index < header.e_shnum &&
	       read_at(image, header.e_shoff + index * sizeof(*section), section, sizeof(*section));
}

static bool read_version(struct image image, uint32_t *version)
{
	static const char wanted[] = "plugin_version";

	ElfW(Shdr) symbols = { 0 };
	ElfW(Shdr) names;
	ElfW(Shdr) home;
	ElfW(Sym) symbol;

	for (size_t i = 0; symbols.sh_type != SHT_DYNSYM; i++)
		if (!read_section(image, i, &symbols))
			return false;
	if (!read_section(image, symbols.sh_link, &names))
		return false;
	for (uint64_t at = 0; at < symbols.sh_size &&
			      read_at(image, symbols.sh_offset + at, &symbol, sizeof(symbol));
	     at += sizeof(symbol)) {
		char name[sizeof(wanted)];

		if (read_at(image, names.sh_offset + symbol.st_name, name, sizeof(name)) &&
		    memcmp(name, wanted, sizeof(name)) == 0)
			return read_section(image, symbol.st_shndx, &home) &&
			       read_at(image, home.sh_offset + symbol.st_value - home.sh_addr,
				       version, sizeof(*version));
	}
	return false;
}

enum tpu_status tpu_plugin_version(const char *path, uint32_t *version, struct tpu_error *err)
{
	char *bytes;
	size_t size;
	enum tpu_status status = tpu_file_read(path, MAX_BYTES, &bytes, &size, err);

	if (status == TPU_OK && !read_version((struct image){ bytes, size }, version))
		status = tpu_fail(err, TPU_BAD_INPUT, "%s is not a Slurm plugin for this machine",
				  path);
	free(bytes);
	return status;
}

enum tpu_status tpu_spank_find(const struct tpu_slurm_conf *conf, char **path,
			       struct tpu_error *err)
{
	char *listed;
	enum tpu_status status = tpu_plugstack_find(conf, TPU_SPANK_PLUGIN, &listed, err);

	*path = NULL;
	if (status == TPU_OK)
		status = tpu_plugin_find(conf, listed, path, err);
	free(listed);
	return status;
}
