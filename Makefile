PYTHON ?= python3
PREFIX ?= $(HOME)/.local
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(PREFIX)/lib/neuro
BASH_COMPLETION := $(PREFIX)/share/bash-completion/completions/neuro
FISH_COMPLETION := $(PREFIX)/share/fish/vendor_completions.d/neuro.fish

.PHONY: demo test test-examples test-install test-live lint bench soak docs install uninstall clean

demo: $(VENV)/.run
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh scripts/demo.sh

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q neurocli
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

# Runs the examples of the README, the docs and the help.
test-examples: $(VENV)/.dev
	$(BIN)/python -m compileall -q neurocli
	$(BIN)/pytest -n 6 --maxschedchunk 1 tests/manual $(ARGS)

# Installs a wheel and a git URL of the last commit, each in a new environment, and uses them.
test-install: $(VENV)/.dev
	$(BIN)/pytest tests/install $(ARGS)

# Installs Ollama if there is none, and downloads a model of 700 MB.
test-live: $(VENV)/.dev
	$(BIN)/pytest -s tests/live $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python scripts/check_records.py
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m compileall -q neurocli
	$(BIN)/python -m benchmarks $(ARGS)

# About 25 minutes. A short one: make soak ARGS='--hours 0.5 --minutes 2'
soak: $(VENV)/.dev
	$(BIN)/python -m compileall -q neurocli
	$(BIN)/python -m soak $(ARGS)

docs: $(VENV)/.dev
	$(BIN)/python scripts/write_reference.py
	$(BIN)/python scripts/write_metrics_reference.py
	$(BIN)/python scripts/write_schema.py
	$(BIN)/python scripts/write_records.py
	$(BIN)/python scripts/write_settings.py
	$(BIN)/python scripts/write_man.py

# An environment of its own, so that neuro outlives this checkout.
install:
	$(PYTHON) -m venv "$(INSTALLED)"
	"$(INSTALLED)/bin/pip" install --quiet ".$(if $(EXTRAS),[$(EXTRAS)])"
	mkdir -p "$(PREFIX)/bin"
	ln -sf "$(INSTALLED)/bin/neuro" "$(PREFIX)/bin/neuro"
	@for section in man1 man5 man7; do \
		mkdir -p "$(PREFIX)/share/man/$$section" && \
		ln -sf "$(INSTALLED)/share/man/$$section"/neuro* "$(PREFIX)/share/man/$$section/" || exit; \
	done
	@mkdir -p "$(PREFIX)/share/bash-completion/completions" "$(PREFIX)/share/fish/vendor_completions.d"
	"$(INSTALLED)/bin/neuro" completion bash > "$(BASH_COMPLETION)"
	"$(INSTALLED)/bin/neuro" completion fish > "$(FISH_COMPLETION)"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) echo "Installed. Next: neuro setup";; \
	*) echo 'Installed. Add it to your PATH: export PATH="$(PREFIX)/bin:$$PATH"';; esac

uninstall:
	for page in "$(INSTALLED)"/share/man/man?/neuro*; do rm -f "$(PREFIX)/$${page#"$(INSTALLED)/"}"; done
	rm -rf "$(INSTALLED)" "$(PREFIX)/bin/neuro" "$(BASH_COMPLETION)" "$(FISH_COMPLETION)"

clean:
	rm -rf $(VENV) .live .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "neuro needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	@echo "Installing neuro into $(VENV); the first time takes a minute."
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.run
