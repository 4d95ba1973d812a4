# The source archive and the packages, all written into $(BUILD).

include packaging/install.mk

NAME_VERSION := tpuslice-$(VERSION)
ARCHIVE := $(BUILD)/$(NAME_VERSION).tar.gz

.PHONY: dist deb deb-build rpm

# What git tracks; in an unpacked archive, all that was in it.
dist:
	@mkdir -p $(BUILD)
	@if [ -e .git ]; then git ls-files -z; \
	else find . \( -path ./build -o -path ./$(BUILD) \) -prune -o ! -type d -printf '%P\0'; fi | \
		sort -z | tar --create --gzip --file=$(ARCHIVE) --null --files-from=- \
			--owner=0 --group=0 --numeric-owner --mode=u+w,go=rX \
			--transform='s,^,$(NAME_VERSION)/,S'
	@echo "Wrote $(ARCHIVE)"

deb:
	@$(SETUP) deb
	@$(MAKE) $(REMAKE_FLAGS) deb-build

deb-build: dist slurm-source
	@packaging/build-deb.sh $(ARCHIVE) $(VERSION) $(plugindir) $(SLURM_SRC) $(BUILD)

rpm: dist slurm-source
	MAKEFLAGS= rpmbuild -bb packaging/rpm/tpuslice.spec $(RPMBUILD_FLAGS) \
		--define 'tpuslice_version $(VERSION)' \
		--define 'slurm_version $(SLURM_VERSION)' \
		--define 'slurm_prefix $(SLURM_PREFIX)' \
		--define 'slurm_src $(abspath $(SLURM_SRC))' \
		--define '_topdir $(abspath $(BUILD))/packages/rpm' \
		--define '_sourcedir $(abspath $(BUILD))' \
		--define '_rpmdir $(abspath $(BUILD))' \
		--define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm'
