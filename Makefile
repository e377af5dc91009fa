# Any Python 3 with venv: it only installs uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
VIDEO ?= samples/astronaut.mp4
SIZES ?= 1280x720 1920x1080 3840x2160
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --python .venv

.PHONY: install demo test lint bench gpu-check graphs images

install: .venv/installed

demo: .venv/installed
	$(BIN)/vidsal run samples/astronaut.mp4 -o out/demo.mp4

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Only the peer's network is timed, so it needs none of its dependencies.
bench: .venv/installed-dev
	$(INSTALL) --no-deps backgroundremover==0.4.5
	$(BIN)/python benchmarks/speed.py "$(VIDEO)" $(SIZES)

gpu-check: .venv/installed-dev
	$(BIN)/python benchmarks/gpu_check.py "$(VIDEO)"
	$(BIN)/pytest -k 'cuda or nvenc' tests/dense tests/media tests/models

RENDER_IMAGE := $(BIN)/vidsal run samples/astronaut.mp4 --start 1.5 --quiet --overwrite

images: .venv/installed
	for style in overlay blur reframe map panels; do $(RENDER_IMAGE) --render $$style -o docs/pictures/$$style.jpg || exit; done
	$(RENDER_IMAGE) --render cutout -o docs/pictures/cutout.png
	$(RENDER_IMAGE) --render replace --background "#00b140" -o docs/pictures/replace.jpg
	$(RENDER_IMAGE) --render stages --model paper -o docs/pictures/stages.jpg

# Run after a change to the definition of a network that has a graph in weights/.
graphs: .venv/installed-dev
	for graph in weights/*.onnx; do $(BIN)/python -m vidsal_cli.models.graph_export $$(basename $$graph .onnx) || exit; done

# Outside the checkout, pyenv does not read .python-version, whose interpreter may be missing.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	touch $@

.venv/installed: pyproject.toml .venv/created | $(UV)
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/created | $(UV)
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/installed
