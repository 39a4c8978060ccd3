"""Turns a graph's interrupts and breakpoints into the run's approvals and signals."""
