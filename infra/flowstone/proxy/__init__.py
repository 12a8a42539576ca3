"""A proxy for the Anthropic and OpenAI APIs that compresses tool results on their way to the model."""
