"""Every lesson's exercises and worksheet. For one lesson: pytest tests/exercises -k l10"""

import contextlib
import re
from pathlib import Path

import nbformat
import pytest

from tdlearn.exercises import check, registry, scoreboard, worksheets
from tdlearn.exercises.deriving import update
from tdlearn.exercises.functions import CodeExercise
from tdlearn.exercises.predictions import Prediction
from tdlearn.exercises.running import isolated

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
LESSONS = sorted(
    {*registry.lesson_names().values()}
    | {
        path.stem
        for folder in ("solutions", "exercises")
        for path in NOTEBOOKS.glob(f"{folder}/*.ipynb")
    }
)


@pytest.fixture(params=LESSONS, ids="l{}".format)
def lesson(request):
    return request.param


@pytest.fixture
def exercises(lesson):
    assert lesson in registry.lesson_names().values(), f"there is no lessons/l{lesson}.py"
    found = registry.with_prefix(lesson[:2])
    assert found, f"lessons/l{lesson}.py defines no id that starts with '{lesson[:2]}.'"
    return found


def read(folder, lesson):
    return nbformat.read(NOTEBOOKS / folder / f"{lesson}.ipynb", as_version=4)


@pytest.fixture
def results_of(tmp_path, monkeypatch):
    """Runs a worksheet's code here, which is quicker than in a kernel; nbval does that."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(notebook):
        variables = {"__name__": "__main__", "display": print}
        for number, cell in enumerate(notebook.cells, 1):
            if cell.cell_type == "code":
                source = cell.source.partition("### BEGIN HIDDEN TESTS")[0]
                code = compile(re.sub(r"(?m)^[%!]", "#", source), f"<cell {number}>", "exec")
                expected = [Exception] * ("raises-exception" in cell.metadata.get("tags", ()))
                with contextlib.suppress(*expected):
                    exec(code, variables)
        results = scoreboard().results
        assert list(results) == notebook.metadata.tdlearn.exercises
        return results.values()

    with isolated():
        yield run


def test_every_exercise_has_hints_a_reason_and_a_misconception(exercises):
    for exercise in exercises:
        names = [mistake.name for mistake in exercise.mistakes]
        messages = {mistake.message for mistake in exercise.mistakes}
        assert len(exercise.hints) >= 2, f"{exercise.id} needs at least two hints"
        assert exercise.why, f"{exercise.id} does not say why its answer works"
        assert names, f"{exercise.id} needs a Mistake"
        assert len(set(names)) == len(messages) == len(names), f"{exercise.id} repeats a Mistake"
        if isinstance(exercise, CodeExercise):
            assert len(exercise.expected) >= 3, f"{exercise.id} needs at least three cases"


def test_what_torch_computes_is_the_right_prediction(exercises):
    for exercise in exercises:
        feedback = check(exercise.id, ...)
        assert not feedback.passed and not feedback.attempted
        if isinstance(exercise, Prediction):
            expected = exercise.expected
            answer = (
                expected.item() if exercise.form == "number" and expected != "error" else expected
            )
            assert check(exercise.id, answer).require().message == exercise.why


def test_each_known_mistake_fails_with_its_own_message(exercises):
    for exercise in exercises:
        for mistake in exercise.mistakes:
            is_prediction = isinstance(exercise, Prediction)
            feedback = check(
                exercise.id, exercise.mistaken(mistake) if is_prediction else mistake.answer
            )
            assert feedback.misconception == mistake.name, (
                f"{exercise.id}: the mistake {mistake.name!r} must fail, and in a way that no "
                f"earlier mistake does. It gets:\n{feedback}"
            )
            assert not feedback.passed and mistake.message in str(feedback)


def test_nonsense_gets_feedback_and_no_marks(exercises):
    for exercise in exercises:
        for answer in (object(), lambda *arguments: "nonsense", type("Empty", (), {})):
            feedback = check(exercise.id, answer)
            assert feedback.attempted and not feedback.passed and feedback.message, feedback


def test_worksheet_solutions_pass(lesson, results_of):
    for feedback in results_of(read("solutions", lesson)):
        feedback.require()


def test_blank_worksheet_is_a_to_do_list(lesson, results_of):
    for feedback in results_of(read("exercises", lesson)):
        assert not feedback.attempted, f"a blank must read as 'to do', but it gets:\n{feedback}"


def test_blank_worksheet_is_in_step_with_the_solutions(lesson):
    paths = (NOTEBOOKS / folder / f"{lesson}.ipynb" for folder in ("solutions", "exercises"))
    assert not update(*paths, write=False), "run `make worksheets`"


def test_notebooks_and_module_name_the_same_exercises(lesson, exercises):
    in_worksheet = worksheets.checked_ids(read("solutions", lesson))
    has_lesson = (NOTEBOOKS / f"{lesson}.ipynb").exists()
    in_lesson = worksheets.checked_ids(read("", lesson)) if has_lesson else []
    assert len(in_worksheet) >= 6
    assert not set(in_worksheet) & set(in_lesson), "the lesson gives a graded answer away"
    assert {*in_worksheet, *in_lesson} == {exercise.id for exercise in exercises}
