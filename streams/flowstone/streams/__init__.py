"""Kafka: the topics, the one wrapper that runs every stage, and clients."""
