"""The Model Context Protocol server: Flowstone as tools for a language model."""
