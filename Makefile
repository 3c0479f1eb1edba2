PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMPILED := $(shell find csrc -type f) $(shell find src -name '*.pyx' -o -name '*.pxd')

.PHONY: build demo test lint sanitize wheel bench regret clean
.PRECIOUS: $(VENV)/%.group

build: $(VENV)/built

demo: build
	$(BIN)/bcofast demo

test: build $(VENV)/test.group
	$(BIN)/pytest -q

lint: $(VENV)/lint.group $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter src/%,$(COMPILED))
	$(BIN)/mypy

sanitize: $(VENV)/installed $(VENV)/test.group
	.ci/sanitize $(BIN)/python $(ARGS)

# The wheel is built from the sdist. Python's own link command may name a folder of this machine.
wheel: $(VENV)/wheel.group
	rm -rf dist build/wheel
	LDSHARED="$(CC) -shared -s" $(BIN)/python -m build -q --outdir build/wheel
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist

bench: build $(VENV)/bench.group
	$(BIN)/pytest -q bench --benchmark-quiet $(ARGS)

regret: build $(VENV)/bench.group
	$(BIN)/python bench/regret.py --plot docs/regret.png

clean:
	rm -rf build dist $(VENV)/built
	find src -name '*.so' -delete

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	touch $@

$(VENV)/%.group: pyproject.toml $(VENV)/created
	$(BIN)/pip install -q --group $*
	touch $@

$(VENV)/installed: $(VENV)/build.group
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@ $(VENV)/built

# The install has just compiled everything, so only later edits need this.
$(VENV)/built: setup.py $(COMPILED) | $(VENV)/installed
	[ -e $@ ] && [ -z "$$(find $^ -newer $@)" ] || $(BIN)/python setup.py -q build_ext --inplace
	touch $@
