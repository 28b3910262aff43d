PYTHON ?= python3
BIN := .env/bin
READY := .env/.ready

.PHONY: env demo station test check installs

env: $(READY)

demo: $(READY)
	$(BIN)/cwcn demo

station: $(READY)
	$(BIN)/cwcn serve runs/demo/run --out runs/demo/station --watch runs/demo/test

test: $(READY)
	$(BIN)/python -m pytest

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The install with no torch: the newest releases on this machine's Python, then the floors on the oldest Python allowed.
installs: $(READY)
	$(call test_install,$(PYTHON),)
	$(call test_install,$(BIN)/python,--lowest)

define test_install
	$(1) -m venv --clear .env-plain
	$(BIN)/python tools/requirements.py $(2) > .env-plain/requirements.txt
	.env-plain/bin/python -m pip install --quiet --only-binary :all: --no-compile -r .env-plain/requirements.txt pytest httpx
	.env-plain/bin/python -m pytest --noconftest tests/test_plain_install.py
endef

$(READY): environment.yml setup.py pyproject.toml
	$(PYTHON) -m venv .env-installer
	.env-installer/bin/python -m pip install --quiet "py-rattler==0.30.*" "pyyaml==6.*"
	.env-installer/bin/python tools/make_env.py environment.yml .env
	rm -rf .env-installer
	touch $@
