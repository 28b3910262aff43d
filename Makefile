PYTHON ?= python3
BIN := .env/bin
READY := .env/.ready

.PHONY: env demo station test check floors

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

# The install with no torch, at the lowest versions that pyproject.toml allows.
floors: $(READY)
	$(BIN)/python -m venv --clear .env-floors
	$(BIN)/python tools/lowest_versions.py > .env-floors/lowest.txt
	.env-floors/bin/python -m pip install --quiet --only-binary :all: --no-compile -r .env-floors/lowest.txt pytest httpx
	.env-floors/bin/python -m pytest --noconftest tests/test_plain_install.py

$(READY): environment.yml setup.py pyproject.toml
	$(PYTHON) -m venv .env-installer
	.env-installer/bin/python -m pip install --quiet "py-rattler==0.30.*" "pyyaml==6.*"
	.env-installer/bin/python tools/make_env.py environment.yml .env
	rm -rf .env-installer
	touch $@
