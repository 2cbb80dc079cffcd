PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
BROWSER := $(VENV)/browser
BARE := $(VENV)/bare
HAS_CHROMIUM := command -v chromium || command -v google-chrome
RECORDED := $(notdir $(wildcard idood/results/recorded/*))

# Most installed modules are never imported, so each is compiled on its first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: book test lint pytest test-install test-oldest reproduce system-chromium

book: $(INSTALLED)
	$(BIN)/python book/scripts/execute.py
	$(BIN)/jupyter-book build -W book

# The browser and test-install need no packages, so they proceed while those are being installed.
test:
	$(MAKE) --jobs lint pytest test-install

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Three workers keep two cores busy, since many tests wait for a browser or a process.
# The thresholds let glibc reuse freed arrays, in place of mapping new pages for each.
pytest: export MALLOC_MMAP_THRESHOLD_ = 1000000000
pytest: export MALLOC_TRIM_THRESHOLD_ = 1000000000
pytest: $(INSTALLED) $(BROWSER)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist worksteal --ignore tests/test_install.py

test-install: $(BARE)/bin/pytest
	OMP_NUM_THREADS=1 $< --noconftest -p no:cacheprovider tests/test_install.py

$(BARE)/bin/pytest:
	$(PYTHON) -m venv $(BARE)
	$(BARE)/bin/pip install --quiet pytest

# In a second environment, with the oldest versions that the core and its extras allow.
test-oldest:
	mkdir -p .venv/oldest
	sed -n '/^dependencies/,/^dev/p' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' \
		| sed 's/>=/==/' > .venv/oldest/pins.txt
	$(MAKE) pytest VENV=.venv/oldest PINS="-c .venv/oldest/pins.txt"

# Hours on a CPU. It resumes, and has a cache of its own so that no earlier backbone is reused.
reproduce: $(INSTALLED)
	$(BIN)/python book/scripts/reproduce.py $(RECORDED)
	$(MAKE) book

$(INSTALLED): requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --no-compile $(PINS) -r requirements.txt
	touch $@

# For the tests of the site: the system's Chromium if it can be had, and otherwise Playwright's.
$(BROWSER): | $(INSTALLED) system-chromium
	$(HAS_CHROMIUM) || $(BIN)/playwright install chromium
	touch $@

system-chromium:
	$(HAS_CHROMIUM) || [ -e $(BROWSER) ] || [ "$$(id -u)" != 0 ] \
		|| { apt-get update && apt-get install -y chromium; } || true
