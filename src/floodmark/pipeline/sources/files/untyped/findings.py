"""What a run has to tell the user, and to ask."""

from dataclasses import dataclass, field

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.untyped.choices import Value


@dataclass(slots=True)
class Findings:
    notes: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    _about_values: dict[str, list[Value]] = field(default_factory=dict)

    def ask(self, question: str, value: Value) -> None:
        self._about_values.setdefault(question, []).append(value)

    def raise_questions(self) -> None:
        """Ask all at once, so that one more run is enough."""
        questions = list(self.questions)
        for question, (first, *others) in self._about_values.items():
            names = dict.fromkeys(each.column for each in others if each.column != first.column)
            also = f" (and so in {', '.join(map(repr, names))})" if names else ""
            questions.append(
                f"{first}{also} {question}, or keep a column as it is with --text {first.column!r}"
            )
        if len(questions) > 1:
            numbered = (f"({number}) {each}." for number, each in enumerate(questions, start=1))
            raise FloodmarkError(
                f"the files leave {len(questions)} questions open. {' '.join(numbered)}"
            )
        if questions:
            raise FloodmarkError(questions[0])
