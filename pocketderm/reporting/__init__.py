"""The HTML report, and its figures and tables as separate files."""
