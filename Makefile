PYTHON ?= python3
BIN := .venv/bin
# The pair of versions that the figures in the docs were measured with.
TORCH := torch==2.14.1 torchvision==0.29.1

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/alearn demo demo

# The tests' models are too small to gain from threads, so two processes take a core each.
test: lint .venv-label-studio/installed browser
	ALEARN_LABEL_STUDIO=$(CURDIR)/.venv-label-studio/bin/label-studio OMP_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The server pins packages that alearn needs newer, so it lives apart.
.venv-label-studio/installed:
	$(PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/pip install --quiet label-studio==1.23.2
	touch $@

.PHONY: browser
browser:
	@command -v chromium chromium-browser google-chrome >/dev/null || \
		{ [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium >/dev/null; } || \
		echo "No Chromium on PATH: the browser tests will be skipped."
	@command -v firefox firefox-esr >/dev/null || \
		{ [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq firefox-esr >/dev/null; } || \
		echo "No Firefox on PATH: its test will be skipped."
