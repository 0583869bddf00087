PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS ?= .venv-peers
EXTRAS := pettingzoo,gym,jaxmarl,onnx,pandas,ray,tensorboard,tune,wandb,xlsx
RESOLUTIONS ?= lowest-direct highest
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

# The engine takes minutes to build, so its wheel is kept for every checkout to use.
WHEELS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/polymode/wheels
ENGINE := gfootball==2.10.2
ENGINE_PACKAGES := cmake g++ make libgl1-mesa-dev libegl-dev libsdl2-dev libsdl2-image-dev \
	libsdl2-ttf-dev libsdl2-gfx-dev libboost-python-dev libboost-thread-dev libboost-system-dev \
	libboost-filesystem-dev

.PHONY: demo docs test test-integration test-slow test-versions lint results benchmark peers football football-packages

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-dev
	$(PYTEST) -m 'not slow and not integration'

test-integration: $(VENV)/.installed-dev
	$(PYTEST) -m 'not slow and integration'

test-slow: $(VENV)/.installed-dev football
	$(PYTEST) -m slow

# The lowest and the newest release of each dependency, in environments of their own.
test-versions:
	set -e; home=$$(mktemp -d); trap 'rm -rf "$$home"' EXIT; \
	$(PYTHON) -m venv $$home/uv; $$home/uv/bin/pip install --quiet uv; \
	for resolution in $(RESOLUTIONS); do \
		$(PYTHON) -m venv --without-pip $$home/$$resolution; \
		$$home/uv/bin/uv pip install --python $$home/$$resolution --resolution $$resolution '.[$(EXTRAS)]'; \
		$$home/$$resolution/bin/python tests/versions.py; \
	done

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[docs]'
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site

results: $(VENV)/.installed
	$(BIN)/polymode reproduce --summaries results --out runs/results --markdown > docs/results.md
	[ ! -d runs/results/figures ] || { mkdir -p docs/figures && cp runs/results/figures/*.png docs/figures; }

benchmark: $(VENV)/.installed peers
	$(BIN)/pip install --quiet --editable '.[pettingzoo]'
	PEERS='$(PEERS)' $(BIN)/python -m benchmarks.speed all

peers:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement benchmarks/peers/requirements.txt

football: $(VENV)/.installed football-packages
	$(BIN)/pip install --quiet --editable '.[football]'
	$(BIN)/pip install --quiet --no-deps --no-index --find-links '$(WHEELS)' $(ENGINE) 2>/dev/null || { \
		echo 'Building the football engine, about 11 CPU-minutes.' && \
		PATH='$(abspath $(BIN))':"$$PATH" pip wheel --quiet --no-build-isolation --no-deps \
			--wheel-dir '$(WHEELS)' $(ENGINE) && \
		$(BIN)/pip install --quiet --no-deps --no-index --find-links '$(WHEELS)' $(ENGINE); }
	$(BIN)/python -c 'import gfootball_engine'

# Without apt, install these libraries under their own names first.
football-packages:
	@! command -v apt-get >/dev/null || dpkg -s $(ENGINE_PACKAGES) >/dev/null 2>&1 || { \
		[ "$$(id -u)" = 0 ] || as_root=sudo; \
		$$as_root apt-get update -qq && \
		$$as_root apt-get install -qq --yes --no-install-recommends $(ENGINE_PACKAGES); }

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "polymode needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# uv installs these many packages several times as fast as pip does.
$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(VENV) --editable '.[dev]'
	@# Its reader needs only NumPy and colorama, and its own pins are too old to install.
	$(BIN)/uv pip install --quiet --python $(VENV) --no-deps id-marl-eval==0.0.4
	touch $@ $(VENV)/.installed
