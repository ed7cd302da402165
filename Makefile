# Every target builds the environment first if it is missing or its files changed.
IN_ENV = prefix="$$(sh tools/environment.sh)" && export PATH="$$prefix/bin:$$PATH" &&
NBVAL = pytest --nbval --nbval-current-env -n auto --maxprocesses 4 --dist loadfile -q

.PHONY: lab test lint unit nbval lessons worksheets gallery

lab:  ## open the course; further JupyterLab options go in ARGS
	@$(IN_ENV) tdlearn lab $(ARGS)

test: lint unit nbval

lint:
	@$(IN_ENV) ruff check . && ruff format --check . && mypy

unit:
	@$(IN_ENV) pytest -n auto --maxprocesses 4 --dist loadfile -q

nbval:
	@$(IN_ENV) $(NBVAL) notebooks

lessons:  ## run notebooks again and normalise them; ONLY=path picks some
	@$(IN_ENV) python -m tools.run_notebooks $(ONLY)

worksheets:  ## derive notebooks/exercises from notebooks/solutions
	@$(IN_ENV) python -m tools.derive_worksheets $(ONLY)

gallery:  ## redraw the pictures in docs
	@$(IN_ENV) python -m tools.gallery
