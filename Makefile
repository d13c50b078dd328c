PYTHON ?= python3
BIN := .venv/bin
EXTRAS := atari,box2d,kernel,mujoco,slurm,tune,video,wandb
# Without cached bytecode, each process that a test starts would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test test-minimum setup benchmark results gpu

train: .venv/.installed
	$(BIN)/python train.py algo=ppo env=CartPole-v1

test: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal $(PYTEST_ARGS)

# The tests, with each direct dependency at the lowest version that pyproject.toml allows.
test-minimum:
	$(PYTHON) -m venv .venv-minimum
	.venv-minimum/bin/pip install -q uv build hatchling hypothesis pytest pytest-xdist
	.venv-minimum/bin/uv pip install -q --python .venv-minimum --resolution lowest-direct -e ".[$(EXTRAS)]"
	.venv-minimum/bin/pytest -n 2

setup: .venv/.installed

benchmark: .venv/.installed
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[mujoco]"
	$(BIN)/python -m scripts.benchmarks.run

results: .venv/.installed
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[box2d,kernel,mujoco]"
	$(BIN)/python -m scripts.results.train_suites
	$(BIN)/python -m scripts.results.compare_rl_zoo3
	$(BIN)/python -m scripts.results.write_page

gpu: .venv/.dev-installed
	$(BIN)/pytest -k cuda_device
	$(BIN)/python -m scripts.benchmarks.run --cuda

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info[:2] <= (3, 13) or sys.exit("rlzoo needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt -e .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev,$(EXTRAS)]"
	touch $@
