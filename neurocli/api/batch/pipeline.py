"""A pipeline as people type it, split into the words of each stage. No shell sees it."""

import shlex

from neurocli.errors import UsageError

_OPERATORS = "|;&<>"
_EXAMPLE = "Like: neuro batch 'filter --band 1-40 | metrics --summary' study/"


def split_pipeline(text: str) -> list[list[str]]:
    stages: list[list[str]] = [[]]
    for word in _words(text):
        if word == "|":
            stages.append([])
        elif word and not word.strip(_OPERATORS):
            raise UsageError(
                "usage",
                f"a pipeline is stages joined by |, and no shell is there to take {word!r}",
                """Quote a condition, like: "metrics | when 'alpha > 0.4'". Redirect outside the quotes.""",
            )
        else:
            stages[-1].append(word)
    stages = [words[1:] if words[:1] == ["neuro"] else words for words in stages]
    if not all(stages):
        raise UsageError("usage", "the pipeline has an empty stage", _EXAMPLE)
    return stages


def _words(text: str) -> list[str]:
    lexer = shlex.shlex(text.replace("\\\n", " "), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError as error:
        raise UsageError("usage", f"cannot read the pipeline: {str(error).lower()}", _EXAMPLE) from None
