"""Language models behind one interface, `messages.Model`. Only the dialect in use is imported."""

from neurocli.agent.providers.choosing import choose_model, list_models, stand_in
from neurocli.agent.providers.table import PROVIDERS

__all__ = ["PROVIDERS", "choose_model", "list_models", "stand_in"]
