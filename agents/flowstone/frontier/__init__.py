"""The one scheduler: a pure state machine that decides what is fetched, when, and what is kept."""
