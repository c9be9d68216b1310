"""The providers, in the order in which one with a key is picked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    name: str
    dialect: str
    url: str
    default_model: str
    window: int
    """In tokens: what its current chat models have at least."""


ALIASES = {"google": "gemini"}
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("anthropic", "anthropic", "https://api.anthropic.com/v1", "claude-sonnet-5-5", 200_000),
        Provider("openai", "openai", "https://api.openai.com/v1", "gpt-5.2", 128_000),
        Provider(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini-flash-latest",
            128_000,
        ),
        Provider("mistral", "openai", "https://api.mistral.ai/v1", "mistral-large-latest", 32_000),
        Provider("groq", "openai", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b", 32_000),
        Provider("xai", "openai", "https://api.x.ai/v1", "grok-4.3", 128_000),
        Provider("openrouter", "openai", "https://openrouter.ai/api/v1", "openrouter/auto", 32_000),
        Provider("cerebras", "openai", "https://api.cerebras.ai/v1", "gpt-oss-120b", 32_000),
        Provider("ollama", "ollama", "http://127.0.0.1:11434", "gpt-oss:20b", 16_384),
    )
}
