.PHONY: bench bench-breadth

# Both need Linux, two cores and wrk. BENCH holds options, such as BENCH="--rounds 5".
bench: .venv/test .tools/bench/installed $(patsubst %,.tools/peers/%/installed,sqlite typescript)
	$(BIN)/python -m bench targets $(BENCH)

bench-breadth: .venv/test
	$(BIN)/python -m bench breadth $(BENCH)

# FastMCP gets uvloop and httptools, the fastest that its server can use.
.tools/bench/installed: bench/bench.mk
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet fastmcp==4.2.12 httptools uvloop py-spy
	@touch $@
