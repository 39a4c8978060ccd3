"""How quickly people see a run: `python -m benches.python.viewing`, in the test cluster."""
