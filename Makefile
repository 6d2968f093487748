# A front for CMake. `make deps`, `demo`, `test`, `deb` and `tarball` install the packages they need, and say so.
BUILD ?= build
CMAKE_FLAGS ?=
DEVICE ?= cpu
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
VENV = build/venv
# `sudo make install` builds as the user, so that it leaves no files of root's in their folder.
OWNER = $(shell stat -c %u $(firstword $(wildcard $(BUILD)) .))
AS_OWNER = $(if $(filter 0:$(SUDO_UID),$(shell id -u):$(OWNER)),sudo -H -u $(SUDO_USER))

.PHONY: all deps install uninstall deb tarball demo test verify-tpu test-tpu test-gpu test-gpu-all test-pytorch clean
.NOTPARALLEL:

all:
	@command -v cmake >/dev/null && command -v ninja >/dev/null || { echo 'CMake or Ninja is missing: run `make deps`'; exit 1; }
	@$(AS_OWNER) cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS) --log-level=NOTICE
	@$(AS_OWNER) cmake --build $(BUILD) --target installables

deps:
	@scripts/install-packages.sh build

install uninstall: all
	@DESTDIR='$(DESTDIR)' packaging/$@.sh $(BUILD) '$(PREFIX)'

deb:
	@scripts/install-packages.sh build package
	@$(MAKE) --no-print-directory all
	@cd $(BUILD) && cpack

tarball:
	@scripts/install-packages.sh build package
	@$(MAKE) --no-print-directory all
	@packaging/tarball.sh $(BUILD)

demo:
	@scripts/install-packages.sh build $(if $(DATA),,demo)
	@$(MAKE) --no-print-directory all
	@DEVICE='$(DEVICE)' DATA='$(DATA)' runs/demo.sh $(BUILD)

# The tests keep their plugins under build/, away from the user's own.
test verify-tpu test-tpu test-gpu test-gpu-all test-pytorch: export XDG_DATA_HOME = $(CURDIR)/build/data
test:
	@scripts/install-packages.sh build package test
	@scripts/install-python.sh $(VENV) tests/requirements.txt
	@cmake -S . -B $(BUILD) -G Ninja -DNANOCHAT_TESTS=ON $(CMAKE_FLAGS) --log-level=NOTICE
	@cmake --build $(BUILD)
	@$(BUILD)/nanochat install xla-cpu
	cd $(BUILD) && ctest --output-on-failure -j $(JOBS) $(CTEST_FLAGS)
	NANOCHAT_PROGRAM=$(BUILD)/nanochat $(VENV)/bin/pytest -q -rsfE -n $(JOBS) --dist worksteal tests/cli $(PYTEST_FLAGS)

# The next four need no chip. This one has jaxlib verify the programs and kernels of every TPU generation.
verify-tpu: all
	@scripts/install-python.sh build/jaxlib-venv tests/jaxlib-requirements.txt
	NANOCHAT_PROGRAM=$(BUILD)/nanochat build/jaxlib-venv/bin/pytest -q -n $(JOBS) -m jaxlib tests/cli/test_verify_tpu.py

# Compiles for every TPU generation, and depth 24, with whichever libtpu the program finds: half an hour on 2 cores.
test-tpu: all
	@scripts/install-python.sh $(VENV) tests/requirements.txt
	NANOCHAT_NEEDS_LIBTPU=1 NANOCHAT_PROGRAM=$(BUILD)/nanochat $(VENV)/bin/pytest -q -x -m '' tests/cli/test_plan.py

# Compiles for an H100 with XLA's CUDA plugin, which it fetches. The second adds the other cards, and depth 24.
test-gpu: MARKS = cuda and not slow
test-gpu-all: MARKS = cuda
test-gpu test-gpu-all: all
	@scripts/install-python.sh $(VENV) tests/requirements.txt
	@$(BUILD)/nanochat install cuda
	NANOCHAT_PROGRAM=$(BUILD)/nanochat $(VENV)/bin/pytest -q -n $(JOBS) -m '$(MARKS)' tests/cli/test_plan_gpu.py

# Against PyTorch and Transformers, which it installs, and two models that it downloads. UPSTREAM=path adds nanochat itself.
test-pytorch: test
	@scripts/install-python.sh build/pytorch-venv tests/pytorch-requirements.txt
	NANOCHAT_PROGRAM=$(BUILD)/nanochat build/pytorch-venv/bin/pytest -q -m pytorch $$(grep -lE "mark.pytorch|, reference[,)]" tests/cli/test_*.py)

clean:
	rm -rf $(BUILD)
