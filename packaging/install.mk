# make install and make uninstall. Nothing is written under /etc.
#
# Four parts, one for each package: install-common (every machine), install-controller,
# install-node and install-sandbox. Programs and scripts find each other relative to $(prefix).

prefix ?= /usr/local
plugindir ?= $(patsubst %/,%,$(dir $(firstword $(wildcard \
	$(SLURM_PREFIX)/lib*/slurm*/select_cons_tres.so \
	$(SLURM_PREFIX)/lib/*/slurm*/select_cons_tres.so))))
unitdir ?= $(prefix)/lib/systemd/system
docdir ?= $(prefix)/share/doc/tpuslice
mandir ?= $(prefix)/share/man

PARTS := common controller node sandbox
OWN_DIRECTORIES = $(prefix)/libexec/tpuslice $(prefix)/share/tpuslice $(docdir)
INSTALLED :=

.PHONY: install uninstall plugin-directory $(PARTS:%=install-%)
install: $(PARTS:%=install-%)
	@echo "Installed into $(DESTDIR)$(prefix), with the plugins in $(DESTDIR)$(plugindir)"

plugin-directory:
	$(if $(plugindir),,$(error No Slurm plugins are under $(SLURM_PREFIX). Set plugindir))

# $(call installs,PART,MODE,FROM,TO,FILES): installs FROM/FILE as TO/FILE, for each of FILES.
installs = $(foreach file,$(5),$(eval $(call install_rule,$(1),$(2),$(3)/$(file),$(4)/$(file))))
define install_rule
INSTALLED += $(4)
install-$(1):: all plugin-directory
	@install -D -m $(2) $(3) $$(DESTDIR)$(4)
	$(if $(filter %.conf %.service,$(4)),@sed -i -E \
		's:/usr/(bin|libexec|share)/tpuslice:$(prefix)/\1/tpuslice:g' $$(DESTDIR)$(4))
endef
under = $(sort $(shell find $(1) -type f $(2) -printf '%P\n' 2>/dev/null))

# $(call installs_manuals,PART,PAGES)
installs_manuals = $(foreach page,$(2),\
	$(call installs,$(1),644,$(MANUAL_DIR),$(mandir)/man$(subst .,,$(suffix $(page))),$(page)))
SANDBOX_MANUALS := $(filter tpuslice-sandbox.% tpuslice-emulator.%,$(MANUALS))

# Up to Slurm 24.11, slurmd and every Slurm command load the select plugin too.
$(call installs,common,644,$(PLUGINS),$(plugindir),\
	spank_tpu.so select_tpuslice.so select_tpuslice_cons_tres.so)
$(call installs,common,755,$(PLUGINS),$(plugindir),tpuslice-watchdog)
$(call installs,common,755,$(BUILD)/bin,$(prefix)/bin,tpuslice)
$(call installs,common,644,etc,$(prefix)/share/tpuslice/etc,\
	$(call under,etc,! -name '*.service' ! -path 'etc/bash-completion/*'))
$(call installs,common,644,etc/bash-completion,$(prefix)/share/bash-completion/completions,\
	$(call under,etc/bash-completion))
$(call installs,common,644,.,$(docdir),\
	README.md $(addprefix docs/,$(call under,docs,! -path 'docs/man/*' ! -executable)))
$(call installs,common,755,docs,$(docdir)/docs,$(call under,docs,-executable))
$(call installs_manuals,common,$(filter-out $(SANDBOX_MANUALS),$(MANUALS)))

$(call installs,controller,644,$(PLUGINS),$(plugindir),\
	job_submit_tpuslice.so job_submit_tpuslice_size.so libtpuslice_controller.so)
$(call installs,controller,755,$(SCRIPTS),$(prefix)/libexec/tpuslice,\
	prolog-controller epilog-controller bin/prolog-controller bin/epilog-controller)
$(call installs,controller,755,$(PLUGINS),$(plugindir),tpuslice-config)
$(call installs,controller,644,etc,$(unitdir),$(call under,etc,-name '*.service'))

$(call installs,node,755,$(SCRIPTS),$(prefix)/libexec/tpuslice,\
	prolog-node epilog-node health-check bin/prolog-node bin/epilog-node bin/health-check)

$(call installs,sandbox,755,$(BUILD)/bin,$(prefix)/bin,tpuslice-sandbox tpuslice-emulator)
$(call installs,sandbox,644,$(SCRIPTS),$(prefix)/libexec/tpuslice,sandbox-uptime.so)
$(call installs,sandbox,644,tools/sandbox,$(prefix)/share/tpuslice,\
	$(SANDBOX_MODULES:tools/sandbox/%=%))
$(call installs_manuals,sandbox,$(SANDBOX_MANUALS))

uninstall: plugin-directory
	@rm -f $(addprefix $(DESTDIR),$(INSTALLED))
	@for directory in $(addprefix $(DESTDIR),$(OWN_DIRECTORIES)); do \
		[ ! -d $$directory ] || find $$directory -type d -empty -delete; \
	done
	@echo "Removed from $(DESTDIR)$(prefix) and $(DESTDIR)$(plugindir)"
