CLIENTS_applications := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 \
	@google/gemini-cli@0.72.0 opencode-ai@1.19.5 @github/copilot@1.0.102 \
	@modelcontextprotocol/server-filesystem@2026.8.31
CLIENTS := .tools/clients/applications/installed
# Runs a command in a new network namespace, which has only loopback.
OFFLINE := PATH="$(CURDIR)/.tools/node/bin:$$PATH:/usr/sbin" unshare --map-root-user --net \
	sh -c 'ip link set lo up && exec "$$@"' offline

.PHONY: clients

clients: .venv/test $(CLIENTS)
	$(OFFLINE) $(BIN)/pytest -m clients --timeout 180 tests/clients -k '$(K)'

# The install scripts of two packages link their programs into place, and one of them runs it.
.tools/clients/applications/installed: tests/clients/clients.mk | .tools/node/bin/node
	mkdir -p $(@D)
	$(NPM_INSTALL) --prefix $(@D) $(CLIENTS_applications)
	$(OFFLINE) npm rebuild --loglevel=error --prefix $(@D) @anthropic-ai/claude-code opencode-ai
	@touch $@
