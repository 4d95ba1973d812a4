.PHONY: demo
demo:
	@$(SETUP)
	@$(MAKE) $(REMAKE_FLAGS) all
	@tools/demo/demo.sh $(BUILD)
