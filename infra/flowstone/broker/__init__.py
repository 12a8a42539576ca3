"""The local broker: one Apache Kafka node on loopback, for users who bring none."""
