ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
READY := .venv/.ready

# Where the published studies are rerun to. experiments/publish.py moves a folder into figures/.
OUT := figures/local
STUDY := $(BIN)/nlbandit study
SEEDS := 10
RERUN = $(STUDY) --set n_seeds=$(SEEDS) --out $(OUT)/$@
RIVALS = $(BIN)/python -m experiments.rivals.run report --seeds $(SEEDS) --out $(OUT)/$@
CACHED := --set cache_embeddings=true
# The published runs had one thread each, and a run repeats exactly only at the same count.
imdb equal_steps lower_regret many_arms any_reward calvera equal_steps_fresh readings networks policies languages change silence mail first_day auto transfer long shift: export OMP_NUM_THREADS ?= 1

.PHONY: study test test-study lab setup lint notebooks overview speed scale imdb equal_steps lower_regret many_arms any_reward calvera
.PHONY: equal_steps_fresh readings networks policies languages change silence mail first_day auto transfer long shift

study: setup
	$(STUDY)

# Two workers of one thread. A file stays on one worker, since a notebook's cells share a kernel.
PYTEST := OMP_NUM_THREADS=1 PYTHONPATH="$(CURDIR)/tests/startup" \
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test: setup
	$(PYTEST) --nbval

# The study's unit tests: no service, no notebooks, and no commands.
test-study: setup
	$(PYTEST) tests --ignore tests/service -m "not command"

# The whole checkout is served, so that the notebooks' links to docs/ work.
lab: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab --ServerApp.root_dir=. \
		--LabApp.default_url=/lab/tree/notebooks/01_data.ipynb

setup: $(READY)

# pip would compile on one core. A few packages ship .py files that are not meant to compile.
$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements.txt
	$(BIN)/python -m compileall -qq -j 0 .venv || true
	touch $@

lint: setup
	$(BIN)/lint-imports --no-cache
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Refresh the stored outputs: make notebooks, or make notebooks NOTEBOOKS=notebooks/01_data.ipynb
NOTEBOOKS := $(wildcard notebooks/*.ipynb)
notebooks: setup
	rm -rf figures/local/notebooks
	NLBANDIT_OUT=../figures/local/notebooks $(BIN)/jupyter nbconvert --to notebook --execute --coalesce-streams --inplace \
		--ExecutePreprocessor.record_timing=False --ExecutePreprocessor.timeout=240 \
		$(NOTEBOOKS)

imdb: setup
	$(RERUN)

equal_steps: setup
	$(RERUN) experiments/equal_steps

equal_steps_fresh: setup
	$(STUDY) experiments/equal_steps/often.yaml experiments/equal_steps/rarely.yaml \
		--set seed=10 --set n_seeds=20 --out $(OUT)/$@

readings networks policies languages silence mail: setup
	$(BIN)/python -m experiments.$@.run --out $(OUT)/$@

change: setup
	$(BIN)/python -m experiments.change.run --out $(OUT)/$@
	$(BIN)/python -m experiments.change.steady --out $(OUT)/$@

first_day: setup .venv/.rivals
	$(BIN)/python -m experiments.first_day.labels report --out $(OUT)/$@
	$(BIN)/python -m experiments.first_day.service --out $(OUT)/$@

auto: setup
	$(BIN)/python -m experiments.auto.run --out $(OUT)/$@
	$(BIN)/python -m experiments.auto.odd_rewards --out $(OUT)/$@/odd_rewards.csv

transfer: setup
	$(BIN)/python -m experiments.transfer.tune --out $(OUT)/$@/tuning
	for task in imdb topics teams; do \
		$(BIN)/python -m experiments.transfer.run --task $$task --out $(OUT)/$@/$$task || exit; done
	for task in topics teams; do \
		$(BIN)/python -m experiments.transfer.loss --task $$task --out $(OUT)/$@/$${task}_softmax || exit; done
	$(BIN)/python -m experiments.transfer.longer --out $(OUT)/$@/teams_longer

# These studies read tasks that experiments/tasks.py writes as files.
DATA := $(OUT)/data
REPORT := $(STUDY) --set split=report --set n_seeds=5
ENDINGS := --set dataset=$(DATA)/endings.csv --set n_samples=10000 --out $(OUT)/long/endings
TEAMS := --set dataset=$(DATA)/teams.csv --set n_samples=6600 --out $(OUT)/long/teams
DESKS := --set dataset=$(DATA)/desks.csv --set n_samples=4000 --out $(OUT)/long/desks
SHIFT := experiments/shift --set dataset=$(DATA)/four_teams.csv

$(DATA)/four_teams.csv: | $(READY)
	$(BIN)/python -m experiments.tasks $(DATA)

long: setup $(DATA)/four_teams.csv
	$(REPORT) $(ENDINGS) experiments/long/linear --set eps=1 --set exploration_scale=0.06
	$(REPORT) $(TEAMS) experiments/long/linear --set eps=0.1 --set exploration_scale=0.2
	$(REPORT) $(ENDINGS) experiments/long/adaptive
	$(REPORT) $(TEAMS) experiments/long/adaptive --set eps=0.1
	$(REPORT) $(ENDINGS) auto $(CACHED)
	$(REPORT) $(TEAMS) auto $(CACHED)
	$(REPORT) $(DESKS) retrained experiments/long/untrained.yaml

shift: setup $(DATA)/four_teams.csv
	$(REPORT) $(SHIFT) --out $(OUT)/shift/swap
	$(REPORT) $(SHIFT) --set change=experiments/shift/world.py:new_topics --out $(OUT)/shift/new_topics

lower_regret: setup .venv/.rivals
	$(RERUN) tiny_tuned
	$(RERUN) experiments/lower_regret/tiny_*.yaml $(CACHED)
	$(RERUN) best $(CACHED) # alone, so that its variants find the embeddings done
	$(RERUN) experiments/lower_regret/best_*.yaml $(CACHED)
	$(RERUN) best_long $(CACHED)
	$(RIVALS) imdb

many_arms: setup .venv/.rivals
	$(RERUN) router $(CACHED)
	$(RERUN) many_arms/router_described experiments/many_arms $(CACHED)
	$(RIVALS) banking77

any_reward: setup .venv/.rivals
	$(BIN)/python -m experiments.any_reward.run report --seeds $(SEEDS) --out $(OUT)/$@

calvera: setup .venv/.calvera
	$(BIN)/python -m experiments.calvera.run --out $(OUT)/$@

overview: setup
	$(BIN)/python -m experiments.overview.run

speed: setup .venv/.calvera
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.training

scale: setup
	$(BIN)/python -m benchmarks.scale

.venv/.rivals: | $(READY)
	$(BIN)/pip install --quiet scikit-learn==1.9.1 vowpalwabbit==9.11.9
	touch $@

# calvera asks for other versions than ours, so it gets an environment of its own.
.venv/.calvera: | $(READY)
	$(PYTHON) -m venv .venv/calvera
	.venv/calvera/$(SCRIPTS)/pip install --quiet torch==2.13.0 lightning==2.6.6 numpy transformers==5.27.1
	.venv/calvera/$(SCRIPTS)/pip install --quiet --no-deps calvera==1.0.2
	touch $@
