import pytest

from alearn.gestures.messages import LANGUAGES, Notice, Reason, translated
from alearn.gestures.screen import instructions


@pytest.mark.parametrize("reason", Reason)
@pytest.mark.parametrize("language", LANGUAGES)
def test_every_stored_reason_is_translated_with_its_values(reason, language):
    values = ["0.25", "cut"][: reason.value[0].count("{}")]
    assert translated(reason(*values), language) == reason(*values, language=language)
    assert all(value in reason(*values, language=language) for value in values)


def test_several_reasons_and_one_within_another():
    stored = (
        "accepted unchanged in 3 s; an annotation is left out: it has 9 vertices, and the limit is "
        "5"
    )
    assert translated(stored, "pt") == (
        "foi aceita sem mudanças em 3 s; uma anotação ficou de fora: tem 9 vértices, e o limite é 5"
    )


def test_each_message_has_three_different_languages():
    assert {len(set(message.value)) for message in (*Notice, *Reason)} == {3}


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_word_of_the_instructions_is_split_at_a_hyphen(language):
    assert "-\n" not in instructions(language, "switch", {})
