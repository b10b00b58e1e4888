UV_VERSION := 0.14.1
UV ?= .uv/$(UV_VERSION)/bin/uv
BIN := .venv/bin
# Under PYTHONDONTWRITEBYTECODE, every process would compile torch again. Otherwise Python compiles
# only the modules that are imported, once.
INSTALL := $(UV) pip install --quiet $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode) \
	--python $(BIN)/python -c constraints.txt
# Without a GPU, torch comes from this index if it answers. Empty selects PyPI's CUDA build.
TORCH_INDEX ?= $(if $(shell command -v nvidia-smi),,https://download.pytorch.org/whl/cpu)
# Directories of tests/, each run by its own pytest. `rest` is all the others. The slowest are first.
TEST_GROUPS := cluster workflows/nightly workflows engines rest cli scoring store quality training
TEST_TARGETS := $(addprefix test-,$(TEST_GROUPS))
# One more than CI's cores, because Spark, Ray and Chromium often wait.
TEST_JOBS ?= 3
# The jobs already use every core, so torch and BLAS get one thread. Arrow and DuckDB keep theirs.
SINGLE_THREADED := MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST := $(SINGLE_THREADED) $(BIN)/pytest -q $(PYTEST_ARGS)

.PHONY: install demo warm-caches test $(TEST_TARGETS) test-installs lint constraints

install: .venv/installed-all

demo: .venv/installed-demo
	$(BIN)/python examples/demo.py demo

warm-caches: .venv/warmed-caches

test: warm-caches
	$(MAKE) -j$(TEST_JOBS) --keep-going $(TEST_TARGETS)

$(filter-out test-rest,$(TEST_TARGETS)): test-%:
	$(PYTEST) tests/$* $(addprefix --ignore=tests/,$(filter $*/%,$(TEST_GROUPS)))

test-rest:
	$(PYTEST) $(addprefix --ignore=tests/,$(TEST_GROUPS))

test-installs: | $(UV)
	UV=$(abspath $(UV)) .ci/installs

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: | $(UV)
	$(UV) pip compile setup.cfg --all-extras --universal --upgrade --quiet --no-annotate \
		--python-version $(shell cat .python-version) --custom-compile-command 'make constraints' \
		--output-file constraints.txt

.uv/%/bin/uv:
	python3 -m venv .uv/$*
	.uv/$*/bin/pip install --quiet --disable-pip-version-check uv==$*

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	touch $@

.venv/installed-torch: .venv/created constraints.txt
ifneq ($(TORCH_INDEX),)
	UV_HTTP_RETRIES=0 $(INSTALL) --no-deps --default-index $(TORCH_INDEX) torch 2>.venv/torch.log \
		|| echo "No CPU build of torch from $(TORCH_INDEX) (see .venv/torch.log); using PyPI's."
endif
	touch $@

# The demo needs neither Spark nor Ray.
.venv/installed-demo: .venv/installed-torch setup.cfg
	$(INSTALL) --editable '.[demo]'
	touch $@

# DGL's last working wheel is tagged for Python 3.11, and runs on later ones through ctypes.
.venv/installed-all: .venv/installed-demo
	$(INSTALL) --editable . --requirements setup.cfg --all-extras
	$(INSTALL) --no-deps --python-version 3.11 --only-binary :all: dgl==1.1.3
	touch $@

.venv/warmed-caches: .venv/installed-all
	$(SINGLE_THREADED) $(BIN)/python -m tests.warm_caches
	touch $@
