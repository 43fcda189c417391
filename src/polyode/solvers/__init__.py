"""Batched integration of segments, each with its own step."""
