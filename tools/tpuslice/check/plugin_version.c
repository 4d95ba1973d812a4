#include "tools/tpuslice/check/plugin_version.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

static bool find_symbol(Elf *elf, const char *wanted, GElf_Sym *symbol)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
			continue;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, symbol); i++) {
			const char *name = elf_strptr(elf, header.sh_link, symbol->st_name);

			if (name && strcmp(name, wanted) == 0)
				return true;
		}
	}
	return false;
}

static bool read_version(Elf *elf, uint32_t *version)
{
	GElf_Sym symbol;
	GElf_Shdr home;
	Elf_Data *data;

	if (!find_symbol(elf, "plugin_version", &symbol) ||
	    !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &home))
		return false;
	data = elf_getdata_rawchunk(elf, (int64_t)(home.sh_offset + symbol.st_value - home.sh_addr),
				    sizeof(*version), ELF_T_WORD);
	if (data)
		memcpy(version, data->d_buf, sizeof(*version));
	return data;
}

enum tpu_status tpu_plugin_version(const char *path, uint32_t *version, struct tpu_error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	bool found;
	Elf *elf;

	if (fd < 0)
		return tpu_fail(err, TPU_IO, "cannot read %s: %s", path, strerror(errno));
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	found = read_version(elf, version);
	elf_end(elf);
	close(fd);
	if (!found)
		return tpu_fail(err, TPU_BAD_INPUT, "%s is not a Slurm plugin for this machine",
				path);
	return TPU_OK;
}
