"""What a model may do. A tool's own module is imported only when it is called. See docs/tools.md."""

from neurocli.agent.tools.toolbox import Toolbox, failed

__all__ = ["Toolbox", "failed"]
