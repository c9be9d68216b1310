"""The person in a chat, as the companion's tools see them."""

import threading
from dataclasses import dataclass

from neurocli.agent.signals import Offer
from neurocli.cli.chat.entry import Entry, Question
from neurocli.cli.chat.feed import Feed
from neurocli.cli.chat.screen import Screen
from neurocli.cli.person import answer_text
from neurocli.errors import NeuroError
from neurocli.records.types import Record
from neurocli.views import chat as view
from neurocli.views.reply import aside

_POLL_SECONDS = 0.1


@dataclass
class ChatPerson:
    screen: Screen
    entry: Entry
    feed: Feed

    def approve(self, question: str, detail: str, by_gesture: bool = True, is_harmless: bool = False) -> bool:
        offer = Offer.for_question(self.feed.scope, by_gesture, is_harmless)
        asked, waiting = Question(question, offer.hint), self.screen.pending
        self.screen.pending = None
        self.screen.say(view.detail(detail))
        try:
            answer = self._answer(asked, offer)
        finally:
            self.entry.question, self.screen.pending = None, waiting
        if answer is None:  # not a "no", which would be stored if the question is one of consent
            raise NeuroError("cancelled", "cancelled")
        self.screen.say(view.note(f"{question} {answer_text(*answer)}"))
        return answer[0]

    def show(self, record: Record) -> None:
        if told := aside(record):
            self.screen.say(view.note(told))

    def _answer(self, asked: Question, offer: Offer) -> tuple[bool, str] | None:
        is_shown, cancel = threading.Event(), self.entry.cancel

        def put_up() -> None:
            if not cancel.is_set():
                self.entry.question = asked
                is_shown.set()

        self.screen.at_next_drawing(put_up)
        while not is_shown.wait(_POLL_SECONDS):
            if cancel.is_set():
                return None
        with offer.open(self.feed.scope, lambda is_yes, gesture: asked.answers.put((is_yes, gesture))):
            return asked.answers.get()
