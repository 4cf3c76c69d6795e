# The Python package's targets, which the Makefile includes.
.PHONY: wheel wheel-tools torch-compile-benchmark

# Folders count too, since they change when a file is removed.
WHEEL_SOURCES := CMakeLists.txt README.md pyproject.toml $(shell find cmake completions include \
	python src viewer/src -name __pycache__ -prune -o -print)

# dist/ has one wheel, for this Python, so that `pip install dist/*.whl` works. dist/abi3/ has the
# one for 3.12 and later, which needs the headers of such a Python.
wheel: dist/.stamp $(if $(shell command -v micromamba),dist/abi3/.stamp)
	@[ -f dist/abi3/.stamp ] || echo "note: without micromamba, there is no wheel in dist/abi3/" >&2

wheel-tools: configure
	@scripts/install_packages.sh wheel

# $(call build_wheel,ENVIRONMENT,BUILD FOLDER). auditwheel adds the libraries that the wheel needs.
define build_wheel
	rm -rf $(@D)/*.whl $2/plain
	$(BIN)/uv build --wheel --no-build-isolation --python $1 -C build-dir=$2 --out-dir $2/plain
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir $(@D) $2/plain/*.whl
	@touch $@
endef

# A wheel that has been removed is built again, whatever its stamp says.
if_absent = $(if $(wildcard $1/*.whl),,wheel-tools)

dist/.stamp: $(WHEEL_SOURCES) $(VENV)/wheel.stamp $(call if_absent,dist) | wheel-tools
	$(call build_wheel,$(VENV),build-wheel)

# It comes second, since ccache then has all but the binding.
dist/abi3/.stamp: dist/.stamp $(VENV)/abi3/stamp $(call if_absent,dist/abi3)
	$(call build_wheel,$(VENV)/abi3,build-wheel-abi3)

$(VENV)/abi3/stamp: requirements/wheel.txt | $(BIN)/uv
	@scripts/install_from_conda.sh python3.12
	$(BIN)/uv venv --quiet --clear --python .cache/python3.12/bin/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $<
	@touch $@

torch-compile-benchmark: wheel $(VENV)/test.stamp
	$(BIN)/uv pip install --quiet --python $(VENV) --reinstall --no-deps dist/*.whl
	$(BIN)/python benchmarks/torch_compile.py
