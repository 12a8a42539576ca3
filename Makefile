# Each target does its own set-up. It needs make and Python 3.11 or later.
PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
# Compiled at install: where Python may not write bytecode, every process would do it again.
SOURCES := schemas streams agents infra
# What the tests run, as command:Debian package.
TOOLS := chromium:chromium zimcheck:zim-tools kiwix-serve:kiwix-tools kcat:kcat wget:wget npm:npm objdump:binutils
# What the benchmark runs besides, and the sites that it crawls.
BENCH := nginx-light libnginx-mod-http-echo python3.11-doc postgresql-doc-15 chromium wget zim-tools
PEERS := tests/benchmarks/speed/peers/requirements.txt
# The S3 server of the tests, which Debian does not package.
WEED := .tools/seaweedfs/bin/weed
# The sentence encoder of the tests, which reach no network themselves.
ENCODER := .tools/encoder/onnx/model_quantized.onnx
# The player that the tests replay exports in. It pins old libraries, so it has an environment of its own.
PYWB := .tools/pywb/bin/wayback

# The URL travels in the environment, unexpanded, so neither make nor the shell reads it as code.
unexport URL
MAKEOVERRIDES :=
override export SEED_URL := $(value URL)

ifneq ($(filter archive,$(MAKECMDGOALS)),)
ifeq ($(SEED_URL),)
$(error Name the site: make archive URL=https://example.org/)
endif
endif

# Installs the packages in the shell variable "missing", or says which are needed.
define apt_install
as_root=; [ "$$(id -u)" = 0 ] || as_root=sudo; \
command -v apt-get >/dev/null && { $$as_root apt-get update -qq; \
$$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $$missing; } \
|| { echo "Install these with your system's package manager, then try again:$$missing" >&2; exit 1; }
endef

.PHONY: help archive test test-all lint bench fidelity docs tools

help:
	@echo "make archive URL=https://example.org/   Save a site as a ZIM archive"
	@echo "make test                               Run the tests"
	@echo "make test-all                           The same, and the longest scenarios"
	@echo "make lint                               Check style, types and import layers"
	@echo "make bench                              Measure speed beside the peers"
	@echo "make fidelity                           Measure how much of eight generators' sites works offline"

archive: .venv/installed
	@$(BIN)/flowstone crawl -- "$$SEED_URL"
	@echo "To put flowstone on PATH: . .venv/bin/activate" >&2

test: SELECT := -m "not long"
test test-all: tools .venv/installed-dev
	$(BIN)/pytest -rs -n 3 --dist loadgroup --no-loadscope-reorder $(SELECT)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .tools/peers/installed
	@missing=; for package in $(BENCH); do \
	  dpkg -s $$package >/dev/null 2>&1 || missing="$$missing $$package"; done; \
	[ -z "$$missing" ] || { $(apt_install); }
	$(BIN)/python -m tests.benchmarks.speed $(ARGS)

fidelity: tools .venv/installed-dev
	@missing=; for package in php-cli php-xml; do \
	  dpkg -s $$package >/dev/null 2>&1 || missing="$$missing $$package"; done; \
	[ -z "$$missing" ] || { $(apt_install); }
	$(BIN)/python -m tests.benchmarks.fidelity .tools/fidelity $(ARGS)

docs: .venv/installed
	$(BIN)/python -m flowstone.cli.reference > docs/cli.md
	$(BIN)/python -m flowstone.events.publish schemas/json

tools: $(WEED) $(ENCODER) $(PYWB)
	@missing=; for tool in $(TOOLS); do \
	  command -v "$${tool%:*}" >/dev/null || missing="$$missing $${tool#*:}"; done; \
	[ -z "$$missing" ] || { $(apt_install); }

$(WEED):
	@if command -v micromamba >/dev/null; then \
	  micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/seaweedfs" --override-channels \
	    --channel conda-forge 'seaweedfs>=4.18,<5' && [ -x $@ ] \
	    || { echo "micromamba could not install seaweedfs from conda-forge into .tools." >&2; exit 1; }; \
	else echo "The tests of S3 storage are left out: their server comes through micromamba, which is not on PATH." >&2; \
	  [ -z "$$CI" ]; fi

$(ENCODER): | .venv/installed-dev
	@$(BIN)/python -c 'import sys, huggingface_hub as hub; [hub.hf_hub_download(sys.argv[1], name, local_dir=".tools/encoder") for name in sys.argv[2:]]' \
	  Xenova/all-MiniLM-L6-v2 tokenizer.json onnx/model_quantized.onnx \
	  || { echo "The tests need Xenova/all-MiniLM-L6-v2, which Hugging Face did not deliver." >&2; exit 1; }

$(PYWB): | $(BIN)/pip
	$(BIN)/python -m venv .tools/pywb
	.tools/pywb/bin/python -m pip install --quiet --disable-pip-version-check 'pywb>=2.10,<3'

# The peers are never dependencies, so they have an environment of their own.
.tools/peers/installed: $(PEERS) | $(BIN)/pip
	$(BIN)/python -m venv .tools/peers
	.tools/peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement $(PEERS)
	@touch $@

$(BIN)/pip:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
	  || { echo "Flowstone needs Python 3.11 or later. Name it: make PYTHON=/path/to/python" >&2; exit 1; }
	@"$(PYTHON)" -c 'import ensurepip' 2>/dev/null \
	  || { missing=" $$("$(PYTHON)" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')"; $(apt_install); }
	"$(PYTHON)" -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[search]'
	@$(BIN)/python -m compileall -q $(SOURCES)
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BIN)/python -m compileall -q $(SOURCES)
	@touch $@ .venv/installed
