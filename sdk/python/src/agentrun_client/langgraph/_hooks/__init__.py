"""The runner's patches to LangGraph, and the supervisor that they report to."""
