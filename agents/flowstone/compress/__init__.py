"""Reversible compression for language models."""
