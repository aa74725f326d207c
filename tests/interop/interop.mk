# Each Python peer has its own environment, because their SDK versions exclude one another.
PEERS_sdk-1.6 := mcp==1.6.0 'pydantic<2.11'
PEERS_sdk-1.12 := mcp==1.12.4 'pydantic<2.12'
PEERS_sdk-1.26 := mcp==1.26.0 'pydantic<2.13'
PEERS_sdk-1 := mcp==1.30.0
PEERS_sdk-2 := mcp==2.4.1
PEERS_sqlite := mcp-server-sqlite==2025.4.25 'mcp<2'
PEERS_fetch := mcp-server-fetch==2026.10.24 mcp-server-git==2026.10.19 mcp-server-time==2026.10.19
PEERS_fastmcp-tasks := fastmcp-tasks==4.2.10 fastmcp==4.2.10
PYTHON_PEERS := sdk-1.6 sdk-1.12 sdk-1.26 sdk-1 sdk-2 sqlite fetch fastmcp-tasks

NPM := @modelcontextprotocol
PEERS_typescript := $(NPM)/sdk@1.32.3 $(NPM)/client@2.6.0 \
	$(foreach v,1.12.3 1.25.3,sdk-$v@npm:$(NPM)/sdk@$v) \
	$(foreach s,everything filesystem memory sequential-thinking,$(NPM)/server-$s@2026.8.31) \
	$(foreach s,basic-vanillajs budget-allocator,$(NPM)/server-$s@2.0.3) \
	$(NPM)/server-github@2025.4.8 everything-2025@npm:$(NPM)/server-everything@2025.4.8
PEERS := $(patsubst %,.tools/peers/%/installed,$(PYTHON_PEERS) typescript)

.PHONY: interop peer-pins

interop: .venv/test $(PEERS)
	$(BIN)/pytest -m interop -n 2 --dist loadfile tests/interop

# A peer's `installed` holds its pins, so that it is installed again only when those change.
peer_is_current = test "$$(cat $@ 2>/dev/null)" = "$(PEERS_$(1))"

.tools/peers/typescript/installed: peer-pins | .tools/node/bin/node
	@$(call peer_is_current,typescript) || (mkdir -p $(@D) && \
		$(NPM_INSTALL) --prefix $(@D) $(PEERS_typescript) && echo "$(PEERS_typescript)" >$@)

.tools/peers/%/installed: peer-pins | $(BIN)/python
	@$(call peer_is_current,$*) || ($(PYTHON) -m venv --clear --without-pip $(@D) && \
		$(BIN)/pip --python $(@D)/bin/python install --quiet $(PEERS_$*) && \
		echo "$(PEERS_$*)" >$@)
