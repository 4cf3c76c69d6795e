# The Python package's targets, which the Makefile includes.
.PHONY: wheel

# auditwheel puts the libraries that it needs into the wheel.
wheel: configure $(VENV)/wheel.stamp
	@scripts/install_packages.sh wheel
	rm -rf dist build-wheel/plain
	$(BIN)/uv build --wheel --no-build-isolation --python $(VENV) --out-dir build-wheel/plain
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build-wheel/plain/*.whl
