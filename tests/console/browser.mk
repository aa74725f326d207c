.PHONY: browser screenshot

# Both need Chromium: `chromium` or `google-chrome` on the PATH, or its path in CHROMIUM.
# The test of two replicas needs redis-server and nginx too.
browser: .venv/dev
	$(BIN)/pytest -m browser tests/console tests/accounts

screenshot: .venv/dev
	$(BIN)/python -m tests.console.screenshot docs/console.png
