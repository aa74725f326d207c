.PHONY: dashboard monitoring

dashboard: .venv/dev
	$(BIN)/python grafana/generate.py > grafana/dashboards/prompt-gateway.json

# Needs prometheus and promtool on the PATH.
monitoring: .venv/dev
	$(BIN)/pytest -m monitoring tests/telemetry tests/cli/test_guide.py
