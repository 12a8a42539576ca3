"""Heals whole rules: learns what a matching rule found, and finds it again after a redesign."""

from flowstone.extract.healing.fingerprints import Fingerprints, FingerprintStore
from flowstone.extract.healing.healer import Healer
from flowstone.extract.healing.learning import learn
from flowstone.extract.healing.patch import repaired

__all__ = ["FingerprintStore", "Fingerprints", "Healer", "learn", "repaired"]
