"""Compiled building blocks over flat arrays. Nothing here knows of a plant or an agent."""
