import pickle
import re
from html.parser import HTMLParser

import pytest

from tdlearn.mistakes import Explanation, explain, watch

SIMPLE = Explanation("`x` is odd.", "# Halve it.\nx // 2", "06_views_and_copies")


def html(explanation):
    return explanation._repr_mimebundle_()["text/html"]


def tags(markup):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: found.append(tag)
    parser.feed(markup)
    return set(found)


def test_the_text_has_cause_fix_and_lesson():
    assert str(SIMPLE) == "Why: `x` is odd.\nFix:\n# Halve it.\nx // 2\nLesson: 06_views_and_copies"
    assert SIMPLE._repr_mimebundle_()["text/plain"] == str(SIMPLE)


@pytest.mark.parametrize(
    ("folder", "up"), [("course", ""), ("exercises", "../"), ("solutions", "../")]
)
def test_the_link_leads_from_the_notebook_to_the_lesson(tmp_path, monkeypatch, folder, up):
    (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / folder)
    assert f'href="{up}06_views_and_copies.ipynb">Lesson 06: views and copies<' in html(SIMPLE)


def test_markup_in_the_learners_code_stays_text(learner):
    code = "d = {'<script>': torch.ones(2, 3)}; d['<script>'] + torch.ones(2)"
    markup = html(explain(learner.error(code)))
    assert "&lt;script&gt;" in markup
    assert tags(markup) == {"div", "b", "code", "pre", "a", "img"}
    assert "var(" not in markup
    assert not re.search(r"(?<!-)color:", markup)  # text takes the theme's colour


@pytest.mark.parametrize(
    "code",
    [
        "torch.ones(2, 3).T.view(6)",
        "torch.ones(2, 3) + torch.ones(2)",
        "x = torch.ones(3); x += torch.ones(2, 3)",
        "x = torch.ones(2, 3); x[0] = torch.ones(2)",
        "x = torch.ones(3).expand(2, 3); x += 1",
    ],
)
def test_errors_with_pictures(learner, code):
    explanation = explain(learner.error(code))
    assert "img" in tags(html(explanation))
    assert html(pickle.loads(pickle.dumps(explanation))) == html(explanation)


@pytest.mark.parametrize(
    "code",
    [
        "torch.ones(3, 1) - torch.ones(3)",
        "x = torch.ones(2, 2); x / x.sum(1)",
        "torch.ones(2, 2, 3).view(3, 2, 2)",
        "x = torch.zeros(2).expand(3, 2); x[0] = 1",
    ],
)
def test_notes_with_pictures(learner, code):
    with watch() as watcher:
        learner.run(code)
    assert "img" in tags(watcher._repr_html_())
