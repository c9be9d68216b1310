"""What the tests of the tools share."""

from neurocli.agent.messages import ToolCall
from neurocli.agent.scope import Scope
from neurocli.agent.tools import Toolbox


class Someone:
    def __init__(self, says=True, meanwhile=lambda: None, on_show=lambda record: None):
        self.says, self.meanwhile, self.on_show = says, meanwhile, on_show
        self.asked, self.shown, self.took_gestures = [], [], False

    def approve(self, question, detail, by_gesture=True, is_harmless=False):
        self.asked.append(f"{question}\n{detail}")
        self.took_gestures |= by_gesture
        self.meanwhile()
        return self.says

    def show(self, record):
        self.shown.append(record)
        self.on_show(record)


class Tools:
    def __init__(self, *prompts, may_share=True, **scope):
        self.scope = Scope(may_share=may_share, **scope)
        self.box = Toolbox(self.scope, list(prompts))

    def names(self, tokens=10_000):
        return {spec.name for spec in self.box.specs(tokens)}

    def ok(self, tool, **arguments):
        text, is_error = self.box.run(ToolCall("1", tool, arguments))
        assert not is_error, text
        return text

    def error(self, tool, **arguments):
        text, is_error = self.box.run(ToolCall("1", tool, arguments))
        assert is_error, text
        assert "unexpected" not in text
        return text
