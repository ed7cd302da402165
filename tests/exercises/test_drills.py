import random

import pytest
import torch

from tdlearn import TensorDict
from tdlearn.exercises import drill, scoreboard
from tdlearn.exercises.drills.session import LEVELS, TOPICS, Session
from tdlearn.exercises.reading import Unreadable


def worked_out(question):
    """Run the code as it is shown, as a learner could, and spell the answer as they would."""
    variables = {"torch": torch, "TensorDict": TensorDict}
    *setup, last = question.code.splitlines()
    exec("\n".join(setup), variables)
    try:
        exec(last, variables)
    except (RuntimeError, IndexError, ValueError):
        assert "`error`" in question.prompt
        return "error"
    if question.form == "view":
        variables["y"].fill_(-1)
        return "view" if (variables["x"] == -1).any() else "copy"
    return str(eval(question.asked, variables))


@pytest.mark.parametrize("level", range(LEVELS))
@pytest.mark.parametrize("topic", TOPICS)
def test_the_shown_code_gives_the_accepted_answer_and_a_picture(topic, level):
    session, answers = Session(topic, seed=level), set()
    for number in range(16):
        session.level = level
        session.next()
        answer = worked_out(session.question)
        answers.add(answer)
        prediction = session.question.prediction()
        for mistake in prediction.mistakes:
            prediction.mistaken(mistake)  # a wrong answer must not trip over these
        assert prediction.judge(answer).passed, session.question.code
        if number < 2 or answer == "error":  # drawing takes most of the time
            result = session.answer(answer)
            assert result.correct and result.explanation and result.picture.svg.startswith("<svg")
            assert ("It raises" in result.explanation) == (answer == "error")
    assert len(answers - {"error"}) > 1


def play(session, *verdicts):
    levels = []
    for right in verdicts:
        session.answer(worked_out(session.question) if right else "9 9 9")
        session.next()
        levels.append(session.level)
    return levels


def test_a_streak_raises_the_level_and_a_miss_lowers_it():
    session = Session("broadcasting", seed=0)
    assert play(session, *[True] * 12) == [0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 3]
    assert play(session, False, True, False, False, False) == [2, 2, 1, 0, 0]
    assert (session.correct, session.streak) == (13, 0)


def test_only_the_first_readable_answer_counts():
    session = Session("indexing", seed=1)
    for text in ("", "three by four", "__import__('os')"):
        with pytest.raises(Unreadable):
            session.answer(text)
    assert session.result is None
    assert not session.answer("9 9 9").correct
    assert not session.answer(worked_out(session.question)).correct


def test_a_known_confusion_is_named():
    session = Session("stack and cat", seed=0)
    question = session.question
    swapped = question.action.replace("stack", "\0").replace("cat", "stack").replace("\0", "cat")
    answer = worked_out(type(question)(**vars(question) | {"action": swapped}))
    assert session.answer(answer).explanation.startswith("That is what")


def test_a_seed_fixes_the_questions_and_no_global_state_changes():
    def codes(seed):
        session = Session("strides", seed)
        return [(session.question.code, play(session, True)) for _ in range(5)]

    before = random.getstate(), torch.get_rng_state().tolist()
    assert codes(3) == codes(3) != codes(4)
    assert codes(None) != codes(None)
    assert (random.getstate(), torch.get_rng_state().tolist()) == before
    assert not scoreboard().results


def test_topics_are_read_leniently_and_an_unknown_one_lists_them():
    assert {Session(name).topic for name in ("stack", "Stack_and_Cat", "cat")} == {"stack and cat"}
    with pytest.raises(ValueError, match=r"Did you mean 'strides'\? The topics are 'indexing'"):
        drill("stride5")


def test_the_picture_appears_only_after_an_answer():
    widget = drill("indexing", seed=0)

    def shown():
        return "".join(getattr(child, "value", "") for child in widget.children)

    assert "<img" not in shown()
    widget.answer("<b>?")
    assert "Please type a shape" in shown() and "<img" not in shown()
    widget.answer(worked_out(widget.session.question))
    assert "Correct" in shown() and "<img" in shown()
    widget.next()
    assert "question 2" in shown() and "<img" not in shown()


def test_a_stored_drill_is_the_same_on_every_run():
    for seed in (None, 7):
        first, second = (drill("gradients", seed)._repr_mimebundle_() for _ in range(2))
        assert all(first[kind] == second[kind] for kind in ("text/plain", "text/html"))
