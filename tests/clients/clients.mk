CLIENTS_applications := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 \
	@google/gemini-cli@0.72.0 opencode-ai@1.19.5 @github/copilot@1.0.102 \
	@modelcontextprotocol/server-filesystem@2026.8.31
# Each library has its own environment, because their SDK versions exclude one another.
CLIENTS_pydantic-ai := 'pydantic-ai-slim[mcp,openai]==2.85.0'
CLIENTS_openai-agents := openai-agents==0.30.0
CLIENTS_langchain := langchain-mcp-adapters==0.3.2 langchain==1.7.1 langchain-openai==1.8.11
CLIENTS := $(patsubst %,.tools/clients/%/installed,applications pydantic-ai openai-agents langchain)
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

.tools/clients/%/installed: tests/clients/clients.mk | $(BIN)/python
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/pip --python $(@D)/bin/python install --quiet $(CLIENTS_$*)
	@touch $@
