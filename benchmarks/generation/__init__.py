"""The engines of language.py and speech.py. Each runs in a process of its own."""
